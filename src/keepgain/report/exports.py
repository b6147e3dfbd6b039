"""The ledger in the layouts that other loops use: results.tsv and experiments.md."""

from collections.abc import Iterator
from statistics import median

from keepgain.engine.activity import freeze_time
from keepgain.report import words
from keepgain.report.summary import harness, ranking_lines, results_rows
from keepgain.report.text import cell, code, markdown, table
from keepgain.report.view import View
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms
from keepgain.wording import command_text, dollars

TSV_HEADER = "experiment\tcommit\tmetric\tstatus\tdescription\n"
MD_HEADER = "# Score loop: "
_COLUMNS = ("n", "time", "commit", "hypothesis", "local median", "official", "keep/revert", "note")


def results_tsv(view: View) -> str:
    return TSV_HEADER + "".join("\t".join([*row[:4], cell(row[4])]) + "\n" for row in results_rows(view.family.search))


def experiments_md(view: View) -> str:
    search, ideas = view.search, view.ideas()
    state = search.state
    failed = (item for item in state.experiments if item.verdict not in ("keep", None))
    tried = ideas.tried or [f"{item.hypothesis or 'no proposal'}: {words.reason_of(item)}" for item in failed]
    lines = [
        MD_HEADER + markdown(view.place.folder.name if view.place.name == "default" else view.place.name),
        *(f"- {line}" for line in _setup(search)),
        "",
        "## Ledger",
        *table(_COLUMNS, (_row(search, experiment) for experiment in state.experiments if experiment.decided)),
        "",
        "## Next ideas",
        *(f"- {markdown(idea)}" for idea in ideas.next),
        "",
        "## Tried",
        *(f"- {markdown(idea)}" for idea in tried),
        *(["", *ranking_lines(view)] if state.stop else []),
    ]
    return "\n".join(lines) + "\n"


def _setup(view: View) -> Iterator[str]:
    state, study = view.state, view.study
    budget, official, freeze = study.budget, study.official, freeze_time(state)
    grader = code(command_text(official.command)) if official else "none"
    checks = "correctness check" if study.checks else "no correctness check"
    rule = "median of N=5" if words.rule_of(state) == "margin" else f"the {words.rule_of(state)} rule"
    deadline = words.local_time(budget.deadline) if budget.deadline else "none"
    no_cap = "none" if view.spend["calls"] else "0"
    yield f"metric: {markdown(words.metric_name(state))}, {state.terms.direction} is better"
    yield f"grader: {grader}"
    yield f"harness: {code(harness(view))}  ({checks} + {rule})"
    yield f"submission: {grader}"
    yield f"quota: {official.quota if official else 0}"
    yield f"spend cap: {dollars(budget.usd) if budget.usd is not None else no_cap}"
    yield f"deadline: {deadline}  freeze: {words.local_time(freeze) if freeze else 'none'}"
    yield f"noise margin: {_margin(state)}"
    yield f"calibration: {_calibration(view)}"
    yield f"K: {budget.plateau or 'none'}   parallel: {study.parallel.workers}"
    yield f"branch: {markdown(view.branch) or 'none'}   resume: keepgain resume"


def _margin(state: RunState) -> str:
    values = state.read(CommandTerms).values
    if not values:
        return "none (cases are compared in pairs)"
    spread, middle = max(values) - min(values), median(values)
    margin = f"{spread / abs(middle):.2%} of best" if middle else f"{spread:g}"
    listed = ", ".join(f"{value:g}" for value in values)
    used = "" if words.rule_of(state) == "margin" else f"; the {words.rule_of(state)} rule does not use it"
    return f"{margin}  (spread {spread:g} / baseline median {middle:g}, from {len(values)} runs: {listed}){used}"


def _calibration(view: View) -> str:
    local, official = words.baseline_score(view.state), view.official(0)
    if not view.study.official:
        return "none (no official grader)"
    return "none yet" if local is None or official is None else f"local {local:g} vs official {official:g}"


def _row(view: View, experiment: Experiment) -> list[str]:
    score, official, verdict = words.score_of(experiment), view.official(experiment.n), experiment.verdict or ""
    costs = [note.get("usd") or 0 for note in view.state.noted("official") if note.get("n") == experiment.n]
    paid = sum(costs) + experiment.measurements * (view.study.measure.command_usd() or 0)
    note = ("crash: " if verdict == "crash" else "") + words.reason_of(experiment)
    note += f"; {removal}" if (removal := words.removal_text(view.state, experiment)) else ""
    return [
        str(experiment.n),
        words.local_time(experiment.decided or experiment.opened),
        (experiment.commit or "")[:7],
        markdown(experiment.hypothesis),
        "" if score is None else f"{score:g}",
        "" if official is None else f"{official:g}",
        {"discard": "revert", "crash": "invalid"}.get(verdict, verdict),
        markdown(note) + (f"; cost {dollars(paid)}" if paid else ""),
    ]
