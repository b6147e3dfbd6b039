"""Before anything is spent: what the sandbox withholds, and whether the study may need it."""

from collections.abc import Sequence
from pathlib import Path

from keepgain.errors import InputError
from keepgain.measures.base import Failure, Measure
from keepgain.measures.checks import lone_checks
from keepgain.wording import plural
from keepgain.workspace import withheld
from keepgain.workspace.confinement import candidate_commands
from keepgain.workspace.sandbox import Sandbox
from keepgain.workspace.site import Site


def withheld_row(site: Site) -> str:
    """For the plan: what the study's commands do not get. Empty if it has none."""
    if not (candidate_commands(site.study) or site.study.measure.version_acts):
        return ""
    sandbox = site.shell.sandbox
    text = f"from the study's commands: {plural(len(withheld.variables(sandbox)), 'variable')} of your environment"
    if not sandbox.absent:
        text += (
            ", and all files but the committed ones, your dependency folders and toolchains, and paths that the study "
            "names (~/.cache starts empty each time)"
        )
    names, paths = withheld.mentioned(sandbox)
    if names or paths:
        text += f". Of those, the project mentions some. To give them, {withheld.lines_to_add(sandbox, names, paths)}"
    return text


def refuse_to_pay_blind(site: Site, measure: Measure, baseline: str) -> None:
    """Refuse a study that may need something withheld, if it would otherwise find that out after a paid step."""
    sandbox = site.shell.sandbox
    if site.study.measure.pays_before_commands():
        names, paths = withheld.mentioned(sandbox)
        names = [name for name in names if not sandbox.is_key(name)]  # a missing key fails aloud, and costs nothing
        problem = "The project mentions what its commands do not get, and only a paid step would show if they need it"
        _refuse(sandbox, problem, names, paths)
    # A prompt or a skill may fail a check to begin with, so a failure alone is no reason to refuse.
    if site.study.checks and not measure.checks_baseline and (failure := _failed_check(site, baseline)):
        problem = f"On the baseline, {failure.reason}, and it may need what it does not get"
        _refuse(sandbox, problem, *withheld.suspects(sandbox, failure.output, "candidate"))


def _failed_check(site: Site, baseline: str) -> Failure | None:
    with lone_checks(site) as checks:
        try:
            for keeping in (False, True):
                checks.run(baseline, keeping=keeping)
        except Failure as failure:
            return failure
    return None


def _refuse(
    sandbox: Sandbox, problem: str, names: Sequence[str], readable: Sequence[Path], writable: Sequence[Path] = ()
) -> None:
    if "readable" in sandbox.table.model_fields_set and not sandbox.table.readable:
        readable = writable = ()
    declines = []
    if names:
        declines.append("unset the variable")
    if readable or writable:
        declines.append("write readable = []")
    if declines:
        lines = withheld.lines_to_add(sandbox, names, readable, writable)
        raise InputError(f"{problem}. To give that, {lines}. To go without, {' and '.join(declines)}.")
