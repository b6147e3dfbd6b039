"""The brief's account of training runs: the curves and other numbers of the best and of the latest experiments."""

from keepgain.measures.command.curves import Progress, curve_text
from keepgain.store.records import Experiment, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms
from keepgain.wording import number
from keepgain.workspace.site import Site

_LATEST, _LOOKED_AT = 3, 12


def curves_text(site: Site, state: RunState) -> str:
    """Empty unless the baseline printed a curve or other numbers."""
    samples = state.read(CommandTerms).samples
    if not samples or not samples[0].get("progress"):
        return ""
    first = Sample(**samples[0])
    allowed = None
    if site.study.hidden:  # a candidate could spell out a hidden file in the names that it prints
        usual = Progress.parse(first.progress)
        allowed = {*usual.curves, *usual.numbers, *first.metrics} if state.origin == state.baseline else set()
    best = state.kept[-1] if state.kept else None
    runs = {f"The best (#{best.n})": _last(best)} if best else {"The baseline": first}
    latest = [one for one in state.experiments[-_LOOKED_AT:] if one.decision and one is not best and _last(one)]
    runs |= {f"#{one.n} ({one.verdict})": _last(one) for one in reversed(latest[-_LATEST:])}
    return "\n".join(line for title, sample in runs.items() if sample for line in _lines(title, sample, allowed))


def _last(experiment: Experiment) -> Sample | None:
    return next((sample for sample in reversed(experiment.samples) if sample.side == "candidate"), None)


def _lines(title: str, sample: Sample, allowed: set[str] | None) -> list[str]:
    progress = Progress.parse(sample.progress)
    lines = [f"- {title}: {sample.value:.6g} in {number(sample.seconds or 0.0, 3)} s"]
    for name, curve in progress.curves.items():
        if allowed is None or name in allowed:
            lines.append(f"  - {name}, printed {curve.count:,} times: {curve_text(curve.points)}")
    numbers = (progress.numbers | sample.metrics).items()
    if shown := [f"{name} {value:.5g}" for name, value in numbers if allowed is None or name in allowed]:
        lines.append(f"  - {', '.join(shown[:16])}")
    return lines
