"""What a proposer may be told of a failure.

A candidate runs beside the hidden files, so anything that it or a check prints may quote them. No filter can find every
quotation, so in such a study only what is known to be harmless gets through.
"""

import builtins
import re

from keepgain.measures.base import Failure
from keepgain.store.records import Experiment
from keepgain.wording import abridge
from keepgain.workspace.site import Site

_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")
_PLACE = re.compile(r"""([^\s"'():]{1,300})(?:", line |:|\()(\d{1,6})\b""")
_ERROR = re.compile(r"\b[A-Z][A-Za-z]{1,30}Error\b")


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def safe_reason(site: Site, failure: Failure) -> str:
    """The reason to record for a failure. Records reach proposers, so with hidden files only the log has it all."""
    if not site.study.hidden:
        return failure.reason
    return failure.summary or "it failed when it was run (the owner's log says how)"


def withholds_results(site: Site) -> bool:
    """Whether the measure's own account of a version is kept back: a skill can make its model recite a hidden file."""
    return bool(site.study.hidden) and site.study.measure.version_acts


def reason_of(site: Site, experiment: Experiment) -> str:
    if withholds_results(site) and experiment.rounds:
        return "the reason is withheld, since it may quote hidden files"
    reason = without_colour(experiment.decision.reason[:2000]).strip() if experiment.decision else ""
    if site.study.hidden and experiment.verdict in ("crash", "invalid"):
        reason = reason.partition("\n")[0]
    return abridge(" ".join(reason.split()), 240)


def output_of(site: Site, commit: str, output: str) -> str:
    """The end of a failed command's output; with hidden files, only its places in editable files and kinds of error."""
    lines = [abridge(without_colour(line[:4000]), 300) for line in output[-200_000:].splitlines()[-50:]]
    if not site.study.hidden:
        return "\n".join(lines)
    editable = {path for path in site.repo.files(commit) if site.scope.editable(path)}
    facts = []
    for line in lines:
        for path, number in _PLACE.findall(line):
            parts = path.split("/")
            tails = ("/".join(parts[start:]) for start in range(len(parts)))
            if known := next((tail for tail in tails if tail in editable), None):
                facts.append(f"at {known}, line {number}")
        facts += [name for name in _ERROR.findall(line) if hasattr(builtins, name)]
    return "\n".join([*dict.fromkeys(facts), "(The rest is withheld, since it may quote hidden files.)"])
