"""Keeping the "Next ideas" and "Tried" lists up to date."""

import re

from keepgain.engine.disclose import reason_of
from keepgain.engine.lessons import note_of
from keepgain.store.ideas import FROM_LEDGER, NEXT, TRIED, Entry, add, texts, update_ideas
from keepgain.store.near_misses import is_near_miss, open_near_misses
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.wording import abridge
from keepgain.workspace.site import Site

REFILL = 3
MAX_TRIED = 100
"""How many of keepgain's own lines stay under "Tried". The ledger has the rest."""

_SOURCE = re.compile(r"\(run (\S+), experiment (\d+)\)$")


def record_tried(site: Site, state: RunState, experiment: Experiment) -> None:
    """Move the experiment's idea to "Tried", and refill an empty "Next ideas". Call it under the ledger's lock."""
    if experiment.decision is None or (experiment.takes_back and experiment.verdict != "keep"):
        return
    source = f"(run {state.id}, experiment {experiment.n})"
    verdict = "a near miss, not a failure" if is_near_miss(experiment) else str(experiment.verdict)
    tried = experiment
    if experiment.takes_back:  # that is no idea of its own, and says that the keep's idea has failed
        tried, verdict = state.experiment(experiment.takes_back), "kept and taken back"
    why = f"{verdict}, {'. '.join(filter(None, (reason_of(site, experiment), note_of(experiment))))} {source}"

    def change(entries: list[Entry]) -> None:
        if not any(line.endswith(source) for line in texts(entries, TRIED)):
            entries[:] = [entry for entry in entries if not entry.text.endswith(FROM_LEDGER)]
            # A change that was never scored says nothing about the owner's idea, which gets another turn.
            taken = _taken(entries, experiment.hypothesis) if experiment.commit and tried is experiment else None
            if taken:
                entries.remove(taken)
                add(entries, TRIED, f"{taken.text}: {why}")
            elif (experiment.verdict != "keep" or experiment.takes_back) and tried.hypothesis:
                add(entries, TRIED, f"{abridge(tried.hypothesis, 200)}: {why}")
            own = [entry for entry in entries if entry.section == TRIED and _SOURCE.search(entry.text)]
            for entry in own[:-MAX_TRIED]:
                entries.remove(entry)
        if not texts(entries, NEXT):
            for idea in _refill(state, experiment, texts(entries, TRIED)):
                add(entries, NEXT, idea)

    update_ideas(site.folder.ideas, change)


def source_of(line: str) -> tuple[str, int] | None:
    """The run and experiment that a line under "Tried" came from."""
    match = _SOURCE.search(line)
    return (match[1], int(match[2])) if match else None


def _keywords(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold())) - {"a", "an", "the", "of", "to", "in", "for", "and", "try"}


def _taken(entries: list[Entry], hypothesis: str) -> Entry | None:
    """The idea that the hypothesis names: the longest whose opening words it holds."""
    said = _keywords(hypothesis)

    def named(entry: Entry) -> bool:
        words = _keywords(" ".join(entry.text.split()[:12]))
        return bool(words) and len(words & said) >= 0.8 * len(words)

    ideas = [entry for entry in entries if entry.text and entry.section == NEXT and named(entry)]
    return max(ideas, key=lambda entry: len(_keywords(entry.text) & said), default=None)


def _refill(state: RunState, experiment: Experiment, tried: list[str]) -> list[str]:
    """The proposer's own suggestions, or failing those, what the ledger points to."""
    offered = experiment.data.get("ideas")
    ideas = [abridge(" ".join(str(idea).split()), 200) for idea in offered] if isinstance(offered, list) else []
    history = "\n" + "\n".join(tried).casefold()
    fresh = [idea for idea in dict.fromkeys(ideas) if idea and f"\n{idea.casefold()}: " not in history]
    return fresh[:REFILL] or [f"{idea} {FROM_LEDGER}" for idea in _from_ledger(state)[:REFILL]]


def _from_ledger(state: RunState) -> list[str]:
    def gain(experiment: Experiment) -> float:
        return (experiment.decision.gain or 0.0) if experiment.decision else 0.0

    def named(experiment: Experiment) -> str:
        return f'experiment {experiment.n}, "{abridge(experiment.hypothesis, 80)}"'

    ideas = []
    if honest := [one for one in state.standing[-5:] if not (one.decision and one.decision.detail.get("cheats"))]:
        ideas.append(f"Take further {named(max(honest, key=gain))}")
    ideas += [f"Take a second step from the near miss {named(one)}" for one in open_near_misses(state)[:1]]
    return [
        *ideas,
        "Work on a part that no experiment has touched",
        "Remove what does not earn its place",
        "Replace the approach, where tuning it has stalled",
    ]
