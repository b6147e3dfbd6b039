"""What `try` says of the experiments that it ran."""

from keepgain.engine.disclose import output_of, reason_of
from keepgain.engine.lessons import lessons_of
from keepgain.report import words
from keepgain.report.status import experiment_json
from keepgain.store.files import Json
from keepgain.store.near_misses import is_near_miss
from keepgain.store.records import Experiment, ExperimentRole
from keepgain.store.state import RunState
from keepgain.wording import number
from keepgain.workspace.site import Site


def tried_json(site: Site, state: RunState, experiment: Experiment) -> Json:
    """The experiment, and under `combinations`, those of near misses that keepgain ran after it."""
    return _fields(site, state, experiment) | {
        "combinations": [_fields(site, state, one) for one in _combinations(state, experiment)]
    }


def tried_text(site: Site, state: RunState, experiment: Experiment) -> str:
    fields = _fields(site, state, experiment)
    lines = [_headline(state, experiment), words.sentence(fields["reason"] or ""), fields["output"]]
    if fields["scratch"]:
        lines.append(f"Left out, as scratch or ignored by git: {', '.join(fields['scratch'])}")
    if experiment.data.get("overrules"):
        lines.append(f"Where both changed the same lines, your edit replaced experiment {fields['builds_on']}'s.")
    if fields["near_miss"]:
        combines = site.study.measure.combines(state.terms.rule_version)
        lines.append("It is a near miss, not a failure." + " keepgain tries promising ones together." * combines)
    if experiment.verdict != "keep":
        saved = f"The edit is saved as commit {(experiment.commit or '')[:12]}."
        is_spent = _combinations(state, experiment) or experiment.approved is False
        can_go_on = experiment.data.get("files") and not is_spent and not state.stop
        lines.append(f"{saved} To build on it: keepgain try --from {experiment.n}" if can_go_on else saved)
    for one in _combinations(state, experiment):
        members = ", ".join(map(str, one.data["combines"]))
        lines.append(f"Then the near misses {members} were tried together. {_headline(state, one)}")
    return "\n".join(filter(None, lines))


def _combinations(state: RunState, after: Experiment) -> list[Experiment]:
    return [one for one in state.experiments[after.n :] if one.role is ExperimentRole.COMBINATION and one.commit]


def _fields(site: Site, state: RunState, experiment: Experiment) -> Json:
    log = site.folder.log(state.id, experiment.n)
    failed = experiment.verdict in ("crash", "invalid") and log.exists()
    fields = experiment_json(experiment) | {
        "output": output_of(site, experiment.commit or state.best, log.read_text("utf-8")) if failed else None,
        "scratch": experiment.data.get("scratch", []),
        "near_miss": is_near_miss(experiment),
        "builds_on": experiment.data.get("builds_on"),
        "combines": experiment.data.get("combines", []),
        "lesson": lessons_of(state, state.terms, [experiment])[experiment.n],
    }
    if experiment.decision and site.study.hidden:
        fields["reason"] = reason_of(site, experiment)
    return fields


def _headline(state: RunState, experiment: Experiment) -> str:
    head, decision = f"Experiment {experiment.n}: {experiment.verdict or 'undecided'}", experiment.decision
    if decision and decision.gain is not None:
        head += f", {words.gain_text(state, decision.gain)}"
        if interval := words.range_text(state, decision):
            head += f" ({interval})"
    if decision and decision.score is not None and not state.terms.points:
        return f"{head}. It scored {f'{number(decision.score)} {state.terms.unit}'.strip()}."
    return f"{head}."
