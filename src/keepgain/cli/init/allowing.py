"""What `init` offers when a skill already holds findings, which would block every other keep."""

from pathlib import Path

from keepgain.cli.init.text import toml
from keepgain.cli.options import agrees
from keepgain.report.text import one_line, printable
from keepgain.skills.findings import SECRETS
from keepgain.skills.named_files import absent_files
from keepgain.skills.scan import personal_values, scan
from keepgain.skills.target import Skill

_LISTED = 20


def allow_line(skill: Skill, folder: Path, yes: bool) -> str:
    """Offer to allow the baseline's personal data and absent scripts, and give the study's line for the answer.

    A secret is never offered, since the study would then hold it too. `--yes` approves spending, and allows nothing.
    """
    if any(finding.check == SECRETS for finding in scan(skill)):
        print("Take each secret out before the run. If one is no secret, list a part of it in `measure.allow`.")
    held = [*personal_values(skill), *(finding.key for finding in absent_files(skill, folder)[0])]
    if not held:
        return ""
    print("The skill already holds these. Unless they are allowed, only a patch that removes one can be kept:")
    print(printable("\n".join(f"  {one_line(value)}" for value in held[:_LISTED])))
    if len(held) > _LISTED:
        print(f"  and {len(held) - _LISTED} more")
    line = f"allow = {toml(held)}  # meant to be there\n"
    if not yes and agrees("Are they meant to be there?"):
        print("They are listed in `measure.allow`. A patch that adds any other is still dropped.")
        return line
    print("Nothing was allowed. To allow them later, remove the # before `allow` in the study.")
    return f"# {line}"
