"""What went wrong in a run without ending it, in words: flakes, replaced seeds and unscored answers."""

from keepgain.measures.unscored import unscored_text
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms
from keepgain.wording import plural


def accident_notes(state: RunState) -> list[str]:
    """One sentence for each kind of accident that the run had."""
    notes = [_flaky_measure(state), _flaky_checks(state), _replaced_seeds(state)]
    if state.unscored:
        notes.append(unscored_text(state.unscored, len(state.unscored) + state.measurements))
    return [note for note in notes if note]


def _flaky_measure(state: RunState) -> str:
    flakes, terms = [flake for flake in state.flakes if flake.step == "measure"], state.read(CommandTerms)
    failures = sum(flake.failures for flake in flakes) + terms.baseline_failures
    if not failures:
        return ""
    runs = failures + state.measurements + len(terms.samples)
    text = f"The measure was flaky: {failures} of about {runs} runs failed ({failures / runs:.0%}), and were repeated."
    lost = [flake for flake in flakes if flake.stage == "confirm" and flake.draw]
    if lost:
        own = sum(flake.failures for flake in lost if flake.commit != state.baseline)
        others = sum(flake.failures for flake in lost) - own
        text += (
            f" The confirmation lost {plural(own + others, 'pair')} and took each again:"
            f" {others} to the baseline and {own} to the best."
        )
    return text


def _flaky_checks(state: RunState) -> str:
    flakes = [flake for flake in state.flakes if flake.step != "measure"]
    if not flakes:
        return ""
    times = plural(sum(flake.failures for flake in flakes), "time")
    return f"A check was flaky: it failed {times} and passed when repeated. The last time, {flakes[-1].reason}."


def _replaced_seeds(state: RunState) -> str:
    if not state.seeds_replaced:
        return ""
    seeds = list(state.seeds_replaced)
    return (
        f"The version to beat failed on {plural(len(seeds), 'seed')}, such as KEEPGAIN_SEED={seeds[0]}, which had "
        "to be replaced. The result holds for the seeds on which the baseline works."
    )
