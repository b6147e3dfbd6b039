"""The text that ends a run, and the longer summary. Neither measures anything."""

from collections import Counter
from collections.abc import Iterable, Iterator

from keepgain.report import cases, members, words
from keepgain.report.skill import summary as skill
from keepgain.report.text import block, code, labelled, markdown, one_line, table
from keepgain.report.view import View
from keepgain.store.ideas import FROM_LEDGER
from keepgain.store.near_misses import open_near_misses
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.wording import command_text, number, some

_MOST_MOVED = 10
_STATUS = {"finished": "complete", "waiting": "running"}


def closing(view: View) -> str:
    state = view.state
    rows = [
        ("Search", words.tally(state)),
        ("Stopped", words.stop_text(state)),
        ("Branch", view.branch if state.keeps_in_best else ""),
        ("Cost", words.cost_text(state, view.spend)),
        ("Official", words.official_text(state)),
        *(("Ablation", f"experiment {n}, {text}") for n in state.ablations if (text := words.ablation_text(state, n))),
        *(("Note", note) for note in words.cautions(state)),
    ]
    top = "\n".join([words.headline(state), *filter(None, [words.explanation(state)])])
    return "\n\n".join(filter(None, [details(state), top, f"{labelled(rows, 9, 105)}\nNext     {view.next_text()}"]))


def details(state: RunState) -> str:
    """The outcome's tables and advice, where it has any, as plain text."""
    parts = [members.render(state), cases.render(state.outcome, _MOST_MOVED), skill.render(state.outcome)]
    return "\n\n".join(filter(None, parts))


def summary(view: View) -> str:
    """The table of experiments, then the keeps by gain, as Markdown."""
    extra = ["", block(text)] if (text := details(view.state)) else []
    return "\n".join([*result_lines(view), *extra, "", *ranking_lines(view)]) + "\n"


def results_rows(state: RunState) -> Iterator[tuple[str, str, str, str, str]]:
    """The five columns of results.tsv, whose four statuses have no place for `noise` or `invalid`."""
    origin = state.baseline if state.carried.confirms_only else state.origin
    start = "unmodified code" if origin == state.baseline else "an earlier run's best"
    yield "0", origin[:7], _decimals(words.baseline_score(state)), "baseline", start
    for experiment in state.experiments:
        if verdict := experiment.verdict:
            status = verdict if verdict in ("keep", "crash") else "discard"
            score = None if verdict == "crash" else words.score_of(experiment)
            why = f" ({verdict}: {one_line(words.reason_of(experiment))})" if score is None else ""
            why += f" ({removal})" if (removal := words.removal_text(state, experiment)) else ""
            yield str(experiment.n), _short(experiment), _decimals(score), status, experiment.hypothesis + why


def result_lines(view: View) -> list[str]:
    state, search, study = view.state, view.family.search, view.study
    looks = {str(each.n) for each in search.experiments if each.looks_again}
    counts = Counter(row[3] for row in results_rows(search) if row[0] not in looks)
    taken_back = sum(each.verdict == "keep" for each in search.experiments if each.looks_again)
    scope = ", ".join(map(code, study.editable))
    off_limits = ", ".join([*map(code, study.hidden), "and every other file"]) if study.hidden else "every other file"
    extraction = study.measure.extraction() or words.metric_name(state)
    rows = [
        (n, code(commit) if commit else "", code(score), status, markdown(text))
        for n, commit, score, status, text in results_rows(search)
    ]
    outcome, source = state.outcome, " (in the search)"
    first, last = words.baseline_score(state), words.best_score(state)
    if outcome and outcome.baseline is not None and outcome.best is not None:
        first, last = outcome.baseline, outcome.best
        source = " (in the confirmation)" if state.best != state.baseline else source
    carried = sorted(state.carried.keeps, key=lambda keep: -(keep.gain or 0)) if state.carried.confirms_only else []
    top = "; ".join(markdown(each.hypothesis) for each in (ranked(state) or carried)[:3])
    return [
        "### Autoresearch result",
        "",
        f"**Status:** {_STATUS.get(view.activity, view.activity)}",
        f"**Branch:** {code(view.branch) if view.branch else 'none (a plain folder)'}",
        f"**Goal:** {markdown(study.goal or 'improve ' + words.metric_name(state))}",
        f"**Metric:** {code(harness(view))} using {code(extraction)}; `{state.terms.direction}_is_better`",
        f"**Scope:** {scope}; off-limits {off_limits}",
        "",
        *table(("Experiment", "Commit", "Metric", "Status", "Description"), rows),
        "",
        "**Summary**",
        f"- Total experiments: {len(search.experiments) - len(looks)}",
        f"- Kept / discarded / crashed: {counts['keep']} / {counts['discard']} / {counts['crash']}",
        *([f"- Second looks at doubtful keeps: {len(looks)}; taken back: {taken_back}"] if looks else []),
        f"- Starting metric: {markdown(words.value_text(state, first))}{source}",
        f"- Final metric: {markdown(words.value_text(state, last))}{source}",
        f"- Improvement: {markdown(words.headline(state))}",
        *(f"  - {markdown(note)}" for note in words.cautions(state)),
        f"- Top 3 changes: {top or 'none'}",
        f"- Cost: {whole_cost(view)}",
        "",
        "**Kept commits**",
        *_bullets(
            code(f"{keep.commit[:7]} experiment: {keep.hypothesis}") + (" (dropped)" * (keep.key in state.dropped))
            for keep in reversed(state.keeps_in_best)
        ),
        "",
        "**Recommended next steps**",
        *_bullets(_next_steps(view)),
    ]


def ranking_lines(view: View) -> list[str]:
    state = view.state
    lines = [f"## Summary {words.local_time(state.updated)[:10]}", "", markdown(words.headline(state))]
    lines += [f"Stopped: {markdown(words.sentence(words.stop_text(state)))}"] if state.stop else []
    if state.carried.confirms_only:
        names = some([keep.name(state.search_id) for keep in state.keeps_in_best], 20)
        lines += [f"The result is of these keeps alone: {names}. The whole search follows."]
    state = view.family.search
    lines += ["", "**Kept, by relative gain in the search**"]
    gains = relative_gains(state)
    for rank, kept in enumerate(ranked(state), 1):
        gain = f"{gains[kept.n]:+.1%}" if kept.n in gains else "no ratio"
        simpler = ", kept for being simpler" if kept.decision and kept.decision.simpler else ""
        without = f"; {markdown(text)}" if (text := words.ablation_text(state, kept.n)) else ""
        lines.append(f"{rank}. {gain}{simpler}: {_mention(kept)}{without}")
    lines += [] if state.standing else ["- none"]
    for title, verdicts in (("Reverted", ("discard", "crash")), ("Noise", ("noise",)), ("Invalid", ("invalid",))):
        found = [each for each in state.experiments if each.verdict in verdicts and not each.looks_again]
        items = [f"{_mention(experiment)}: {markdown(words.reason_of(experiment))}" for experiment in found]
        lines += ["", f"**{title}**", *_bullets(items)]
    officials = [note["score"] for note in state.noted("official") if note.get("score") is not None]
    official = (min if state.terms.direction == "lower" else max)(officials, default=None)
    return [
        *lines,
        "",
        f"- Best local score: {markdown(words.value_text(state, words.best_score(state)))} (in the search)",
        f"- Best official score: {'none' if official is None else number(official, 6)}",
    ]


def relative_gains(state: RunState) -> dict[int, float]:
    """Each keep's gain as a fraction of the best before it."""
    gains, before = {}, words.baseline_score(state)
    for kept in state.kept:
        gain = words.gain_of(kept)
        if gain is not None and (state.terms.relative or before):
            gains[kept.n] = gain if state.terms.relative else gain / abs(before or 1)
        before = words.score_of(kept)
    return gains


def ranked(state: RunState) -> list[Experiment]:
    """The keeps by relative gain. A gain from zero has no ratio, and comes first."""
    gains = relative_gains(state)
    return sorted(state.standing, key=lambda kept: -gains.get(kept.n, float("inf")))


def whole_cost(view: View) -> str:
    """The run's cost, after that of its search if it only confirms."""
    cost = words.cost_text(view.state, view.spend)
    if (search := view.search) is view:
        return cost
    return f"{words.cost_text(search.state, search.spend)} for the search; {cost} to confirm again"


def harness(view: View) -> str:
    return command_text(view.study.measure.harness())


def _bullets(items: Iterable[str]) -> list[str]:
    return [f"- {item}" for item in items] or ["- none"]


def _next_steps(view: View) -> Iterator[str]:
    state = view.state
    ideas = [idea for idea in view.ideas().next if not idea.endswith(FROM_LEDGER)]
    yield markdown(view.step.obstacle) or f"Run {code(view.next_command())}."
    yield from (f"Try: {markdown(idea)}" for idea in ideas[:3])
    if state.standing:
        yield f"Build on the largest gain: {markdown(ranked(state)[0].hypothesis)}"
    if near := open_near_misses(state):
        yield f"Take the closest miss further: {markdown(near[0].hypothesis)}"
    if 2 * sum(item.verdict in ("invalid", "crash") for item in state.experiments) > len(state.experiments):
        yield "Most candidates crashed or were invalid. Read their reasons, and add `constraints` that prevent them."
    elif state.outcome and not state.keeps_in_best:
        yield "Try another family of changes: widen `editable`, or add a proposer of another kind."


def _mention(experiment: Experiment) -> str:
    commit = f", {code(_short(experiment))}" if experiment.commit else ""
    return f"{markdown(experiment.hypothesis) or 'no proposal'} (experiment {experiment.n}{commit})"


def _short(experiment: Experiment) -> str:
    return (experiment.commit or "")[:7]


def _decimals(score: float | None) -> str:
    """Six decimals, and more for a score so small that it would pass for a crash's zero."""
    if score and abs(score) < 0.001:
        return f"{score:.{5 - int(f'{score:e}'.partition('e')[2])}f}"
    return f"{score or 0:.6f}"
