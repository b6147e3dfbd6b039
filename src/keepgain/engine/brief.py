"""The brief: all that a proposer is told. Each part has its share of `brief.max_chars`, and looks only at the end of
the ledger and at the keeps, so its size does not grow with the run."""

from collections.abc import Iterable
from dataclasses import replace

from keepgain import archive
from keepgain.engine.curves import curves_text
from keepgain.engine.disclose import output_of, reason_of, withholds_results, without_colour
from keepgain.engine.ideas import source_of
from keepgain.engine.lessons import gain_text, lessons_of
from keepgain.engine.profile import profile_of
from keepgain.engine.second_step import edits_freely
from keepgain.measures.base import Measure
from keepgain.store.files import Json, canonical
from keepgain.store.ideas import read_ideas
from keepgain.store.near_misses import dropped_parts, open_near_misses
from keepgain.store.objections import objections
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.store.terms import Terms
from keepgain.study.base import Command
from keepgain.study.command import CommandTable
from keepgain.study.templating import overrides, render
from keepgain.wording import abridge, command_text
from keepgain.workspace.site import Site

RECENT = 12
NEAR_MISSES, LESSONS = 5, 60


def write_brief(site: Site, measure: Measure, state: RunState, n: int, crash: str | None) -> str:
    """The brief for experiment `n`, or with `crash`, for its repair."""
    limit = site.study.brief.max_chars
    terms = state.terms
    if site.study.hidden and state.origin != state.baseline:  # an earlier run's candidate printed the unit
        terms = replace(terms, unit="")
    values = _rules(site, terms) | _history(site, state, terms, n, limit)
    experiment = state.undecided.get(n)
    if crash is not None:
        values |= {"lessons": [], "near_misses": []}  # a repair needs their room for the crash
        crash = output_of(site, (experiment and experiment.commit) or state.best, crash) or "(It printed nothing.)"
    account = feedback = "" if withholds_results(site) else measure.feedback(state).strip()
    if curves := curves_text(site, state):
        feedback = f"{feedback}\n\nWhat the runs printed, with each curve from its start to its end:\n{curves}".strip()
    values |= {
        "n": n,
        "second_step": _second_step(measure, state, experiment) if crash is None else "",
        "combines": site.study.measure.combines(terms.rule_version),
        "hypothesis": abridge(experiment.hypothesis, 200) if experiment else "",
        "crash": abridge(crash or "", limit * 12 // 100, head=0.0),
        "hints": abridge(archive.hints(site, state, account).strip(), limit * 5 // 100),
        "feedback": "…" if feedback else "",
        "profile": abridge(without_colour(profile_of(site, state)), limit * 15 // 100),
    }
    templates = overrides(site.study, site.base)
    guide = measure.guide(state)
    values["guide"] = render(guide, templates).strip() if guide else ""
    room = limit - len(render("brief.md.j2", templates, **values))  # the feedback gets all that the rest leaves
    if account:
        feedback = f"{feedback}\n\n{measure.transcripts(state, room - len(feedback))}".strip()
    values["feedback"] = abridge(feedback, max(room, limit * 30 // 100))
    if crash is None:  # a study of the templates renders past briefs again
        saved = site.folder.brief(state.id, n).with_suffix(".json")
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(canonical({"v": 1, "values": values}), encoding="utf-8")
    return abridge(render("brief.md.j2", templates, **values), limit)


def _rules(site: Site, terms: Terms) -> Json:
    study = site.study
    is_code = study.measure.target_type == "code"
    command = study.measure.main_command() if is_code else None
    return {
        "goal": study.goal,
        "experiments": study.budget.experiments,
        "metric": terms.metric,
        "direction": terms.direction,
        "min_gain": _least_gain(site, terms),
        "command": _command(command) if command else "",
        "editable": study.editable,
        "checks": [_command(check.command) + check.condition for check in study.checks],
        "constraints": study.constraints,
        "simplicity": study.referee.simplicity and is_code,
        "text_only": study.measure.edits_text_only(),
        "baseline": _score(terms, terms.score),
    }


def _second_step(measure: Measure, state: RunState, experiment: Experiment | None) -> str:
    """How this proposer builds on an experiment that was not kept: by `try`, in its `reply`, or not at all."""
    if state.takes_tries:
        return "try"
    return "reply" if experiment and edits_freely(measure, experiment) else ""


def _history(site: Site, state: RunState, terms: Terms, n: int, limit: int) -> Json:
    recent = [experiment for experiment in state.experiments[-RECENT:] if experiment.decision]
    earlier = [one for one in state.experiments[-RECENT - LESSONS : -RECENT] if one.decision and one.commit]
    lesson = lessons_of(state, terms, earlier + recent)
    lessons = _newest(
        [f"#{one.n} {abridge(one.hypothesis, 100)}: {lesson[one.n]}" for one in earlier], limit * 8 // 100
    )
    shown = {(state.id, experiment.n) for experiment in [*recent, *earlier[len(earlier) - len(lessons) :]]}
    shown |= {(state.id, part) for part in dropped_parts(state)}  # no longer near misses
    ideas = read_ideas(site.folder.ideas)
    carried = [keep for keep in state.carried.keeps if keep.key not in state.replayed_out]
    kept = [f"{abridge(keep.hypothesis, 200)}: kept in an earlier run" for keep in carried[-20:]]
    kept += [_line(terms, one) for one in state.standing[-20:]]
    last = state.kept[-1] if state.kept else None
    since = last.n if last else 0
    siblings = sum(state.is_beside_a_keep(one) for one in state.experiments[since:] if one.decision)
    return {
        "objections": _newest(objections(site.folder), limit * 5 // 100),
        "kept_count": len(carried) + len(state.standing),
        "since_keep": len(state.experiments) - len(state.undecided) - since - siblings,
        "score": _score(terms, last.decision.score) if last and last.decision else "",
        "kept": _newest(kept[-20:], limit * 6 // 100),
        "recent": _newest([_recent_line(site, terms, one, lesson[one.n]) for one in recent], limit * 16 // 100),
        "near_misses": _first((_line(terms, one) for one in open_near_misses(state)[:NEAR_MISSES]), limit * 3 // 100),
        "lessons": lessons,
        "tried": _newest([line for line in ideas.tried if source_of(line) not in shown], limit * 5 // 100),
        "running": _first(
            (one.hypothesis for one in state.undecided.values() if one.n != n and one.hypothesis), limit * 5 // 100
        ),
        "ideas": _first(ideas.next, limit * 8 // 100),
    }


def _line(terms: Terms, experiment: Experiment) -> str:
    line = f"#{experiment.n} {abridge(experiment.hypothesis, 200) or 'no proposal'}: {experiment.verdict}"
    if (decision := experiment.decision) and decision.gain is not None:
        line += f", {gain_text(terms, decision.gain)}"
        if decision.low is not None and decision.high is not None:
            line += f" ({gain_text(terms, decision.low)} to {gain_text(terms, decision.high)})"
    return line


def _recent_line(site: Site, terms: Terms, experiment: Experiment, lesson: str) -> str:
    line = f"{_line(terms, experiment)}. {reason_of(site, experiment).rstrip('.')}."
    return f"{line} Lesson: {lesson}" if experiment.commit else line


def _least_gain(site: Site, terms: Terms) -> str:
    """The smallest gain worth proposing. Empty where `min_gain` was derived from the noise, and not the owner's."""
    measure = site.study.measure
    if not terms.min_gain or (isinstance(measure, CommandTable) and measure.min_gain is None):
        return ""
    return gain_text(terms, terms.min_gain).lstrip("+")


def _score(terms: Terms, score: float | None) -> str:
    if score is None:
        return ""
    return f"{score:.1%}" if terms.points else f"{score:.6g} {terms.unit}".strip()


def _command(command: Command) -> str:
    return f"`{abridge(command_text(command), 300)}`"


def _first(lines: Iterable[str], room: int) -> list[str]:
    """As many of the lines as fit, and at least a part of the first."""
    fitting: list[str] = []
    for line in lines:
        line = abridge(" ".join(without_colour(line).split()), 600 if fitting else min(600, room))
        if (room := room - len(line)) < 0:
            break
        fitting.append(line)
    return fitting


def _newest(lines: list[str], room: int) -> list[str]:
    return _first(reversed(lines), room)[::-1]
