"""Where a run stands. It reads the ledger and the receipts only, and imports nothing slow."""

import json
from datetime import UTC, datetime

from keepgain.engine.accidents import accident_notes
from keepgain.engine.activity import freeze_time, workdir
from keepgain.report import words
from keepgain.report.live import experiment_line, seconds_left
from keepgain.report.next_step import has_working_folder
from keepgain.report.skill import worth
from keepgain.report.text import clipped, labelled
from keepgain.report.view import View, study_option
from keepgain.store.files import Json, now, read_json
from keepgain.store.records import Experiment, Outcome
from keepgain.store.spend import read_spend
from keepgain.study.place import Place
from keepgain.wording import dollars, duration, number, plural, some

_LATEST = 5


def status_output(place: Place, run: str | None, *, as_json: bool) -> str:
    return json.dumps(status_of(place, run), indent=2) if as_json else status_text(place, run)


def status_of(place: Place, run: str | None = None) -> Json:
    return (run is None and stray_status(place)) or _status_json(View.open(place, run))


def stray_status(place: Place) -> Json | None:
    """A pending run that has no ledger: the stand-alone kit began it, or its runner was lost."""
    folder = place.state
    run = str(read_json(folder.pending).get("runId")) if folder.pending.exists() else None
    if run is None or folder.ledger(run).exists():
        return None
    return dict.fromkeys(("stop", "branch", "rule", "outcome")) | {
        "run": run,
        "search": run,
        "state": "blocked",
        "reason": f"run {run} is pending and has no ledger, so its paid calls may be unaccounted for",
        "experiments": [],
        "spend": read_spend(folder.calls(run)),
        "next": f"keepgain reconcile{study_option(place)}",
    }


def _status_json(view: View) -> Json:
    state, ideas = view.state, view.ideas().next
    best = state.kept[-1].n if state.kept else 0
    freeze = freeze_time(state)
    metric = {key: getattr(state.terms, key) for key in ("direction", "unit", "relative", "min_gain")}
    status = {
        "run": state.id,
        "search": state.search_id,
        "state": view.activity,
        "stop": state.stop or ("interrupted" if view.activity == "interrupted" else None),
        "reason": state.blocked or state.stop_detail or None,
        "stopping": view.stopping,
        "warnings": _warnings(view),
        "branch": state.branch,
        "rule": words.rule_of(state),
        "metric": metric | {"name": state.terms.metric},
        "baseline": {"commit": state.baseline, "score": words.baseline_score(state), "official": view.official(0)},
        "best": {"n": best, "commit": state.best, "score": words.best_score(state), "official": view.official(best)},
        "experiments": [experiment_json(experiment) for experiment in view.family.search.experiments],
        "keeps": [
            {"run": keep.run, "n": keep.n, "hypothesis": keep.hypothesis, "dropped": state.dropped.get(keep.key)}
            for keep in state.keeps_in_best
        ],
        "left_out": [{"run": each.keep.run, "n": each.keep.n, "reason": each.reason} for each in state.left_out],
        "outcome": state.outcome and outcome_json(state.outcome),
        "promoted": view.decision == "promotion",
        "spend": view.spend,
        "unscored": len(state.unscored),
        "seconds": round(state.seconds(), 1),
        "freeze": freeze and freeze.isoformat(timespec="seconds"),
        "deadline": state.study["budget"]["deadline"],
        "left": left(view),
        "next_idea": ideas[0] if ideas else None,
        "next": view.next_command(),
        "obstacle": view.step.obstacle or None,
    }
    if view.activity == "waiting":
        brief = view.folder.brief(state.id, len(state.experiments) + 1)
        status |= {"workdir": str(workdir(view.place, state)), "brief": str(brief), "ideas": str(view.folder.ideas)}
        status |= {} if has_working_folder(view) else {"workdir": None, "brief": None}
    return status


def experiment_json(experiment: Experiment) -> Json:
    decision = experiment.decision
    judged = {key: getattr(decision, key, None) for key in ("reason", "score", "gain", "low", "high")}
    named = ("n", "hypothesis", "verdict", "commit", "measurements", "parent", "proposer")
    return {key: getattr(experiment, key) for key in named} | judged | {"simpler": bool(decision and decision.simpler)}


def outcome_json(outcome: Outcome) -> Json:
    named = ("verdict", "gain", "low", "high", "baseline", "best", "reason", "notes", "failed")
    fields = {key: getattr(outcome, key) for key in named}
    values = outcome.detail.get("secondary", {})
    for name, gain in outcome.detail.get("members", {}).items():
        member = {"gain": gain["score"], "low": gain["low"], "high": gain["high"]}
        fields.setdefault("members", {})[name] = member | {"baseline": values[name][0], "best": values[name][1]}
    if advice := outcome.detail.get("skill"):
        fields |= {
            "recommendation": advice["recommendation"],
            "confidence": advice["confidence"],
            "worth": worth.of(outcome),
        }
        fields["shorter"] = outcome.detail.get("shorter")
    return fields


def left(view: View) -> Json:
    """What remains of each limit; None where there is no limit."""
    state, budget = view.state, view.state.study["budget"]
    official, moment = state.study.get("official"), datetime.now(UTC)
    freeze, deadline = freeze_time(state), budget.get("deadline")
    spent_usd = view.spend["usd_at_most"] or 0.0
    limits = {
        "experiments": (budget.get("experiments") or None, len(state.experiments)),
        "calls": (budget.get("calls"), view.spend["calls"]),
        "usd": (budget.get("usd"), spent_usd),
        "quota": (official and official["quota"], len(state.noted("official"))),
        "seconds_to_freeze": (freeze and round((freeze - moment).total_seconds()), 0),
        "seconds_to_deadline": (deadline and round((datetime.fromisoformat(deadline) - moment).total_seconds()), 0),
    }
    return {name: None if limit is None else max(0, round(limit - used, 9)) for name, (limit, used) in limits.items()}


def status_text(place: Place, run: str | None = None) -> str:
    if run is None and (stray := stray_status(place)):
        cost = words.spend_text(stray["spend"])
        return labelled([("Blocked", stray["reason"]), ("Cost", cost), ("Next", stray["next"])], 11)
    view = View.open(place, run)
    state, search = view.state, view.family.search
    ideas = view.ideas().next if view.activity != "finished" else []
    rows = {
        "Run": f"{state.id}, {_activity(view)}",
        "Outcome": words.headline(state) if state.outcome else "",
        "No skill": worth.brief(state.outcome),
        "Branch": view.branch,
        "Rule": words.rule_of(state),
        "Progress": words.tally(search),
        "Keeps": _fates(view) if state.carried.confirms_only else "",
        "Best": _best(view),
        "Accidents": " ".join(accident_notes(state)),
        "Warning": " ".join(_warnings(view)),
        "Cost": words.cost_text(state, view.spend, now() if view.activity == "running" else None),
        "Left": _left_text(view) if view.activity != "finished" else "",
        "Next idea": clipped(ideas[0], 200) if ideas else "",
        "Edit in": str(workdir(view.place, state)) if has_working_folder(view) and not state.stop else "",
        "Next": view.next_text(),
    }
    latest = "\n".join(experiment_line(search, experiment) for experiment in search.experiments[-_LATEST:])
    return f"{labelled(rows.items(), 11)}\n\n{latest}".rstrip()


def _warnings(view: View) -> list[str]:
    edits = view.state.unapplied_edits if view.activity == "running" else ""
    return list(filter(None, [words.drift_text(view.state), edits]))


def _activity(view: View) -> str:
    state = view.state
    if view.stopping:
        return f"{view.activity}, and asked to stop searching"
    if view.activity == "running" and (seconds := seconds_left(state)) is not None:
        return f"running, about {duration(seconds)} left"
    if view.activity == "blocked":
        return f"blocked: {state.blocked}"
    if view.activity == "finished":
        after = {"promotion": ", promoted", "hold": ", held"}.get(view.decision or "", "")
        return f"finished{after}: {words.stop_text(state)}"
    if view.activity == "waiting" and state.stop:
        return f"waiting to be finished: {words.stop_text(state)}"
    if view.activity == "waiting":
        return "waiting for the next try" if has_working_folder(view) else "waiting, but its working folder is gone"
    return view.activity


def _fates(view: View) -> str:
    """What has become of each keep of the search, as in `1, 3 promoted; 2 dropped`."""
    state, family = view.state, view.family
    keys_by_fate = {
        "promoted": family.promoted,
        "dropped": set(family.search.dropped),
        "in this result": {keep.key for keep in state.keeps_in_best},
        "left out": {each.keep.key for each in state.left_out},
    }
    names: dict[str, list[str]] = {}
    for keep in family.search.keeps_in_best:
        fate = next((fate for fate, keys in keys_by_fate.items() if keep.key in keys), "not chosen")
        names.setdefault(fate, []).append(keep.name(state.search_id))
    return "; ".join(f"{some(each, 20)} {fate}" for fate, each in names.items())


def _best(view: View) -> str:
    state = view.state
    n = state.kept[-1].n if state.kept else 0
    start = "the baseline" if state.best == state.baseline else "keeps of an earlier run"
    which = f"experiment {n}" if n else start
    text = f"{state.best[:7]}, {which}: {words.value_text(state, words.best_score(state))}"
    if n:
        text += f" in the search, from {words.value_text(state, words.baseline_score(state))}"
    official = view.official(n)
    return text if official is None else f"{text}; official {number(official, 6)}"


def _left_text(view: View) -> str:
    remains = {name: amount for name, amount in left(view).items() if amount is not None}
    nouns = {"experiments": "experiment", "calls": "call", "quota": "official submission"}
    parts = [plural(remains[name], noun) for name, noun in nouns.items() if name in remains]
    parts += [dollars(remains["usd"])] if "usd" in remains else []
    for moment in ("freeze", "deadline"):
        if (seconds := remains.get(f"seconds_to_{moment}")) is not None:
            parts.append(f"{duration(seconds)} to the {moment}")
    return ", ".join(parts)
