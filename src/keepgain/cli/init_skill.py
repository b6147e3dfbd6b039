"""`keepgain init FOLDER`: a study and a test plan for a skill."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from keepgain.errors import InputError
from keepgain.report.text import printable

if TYPE_CHECKING:
    from keepgain.skills.target import Skill

_LISTED = 12
"""Up to this many files are named one by one in `editable`."""
_STUDY = """\
goal = {goal}
editable = {editable}

[measure]
skill = {skill}  # {mode}; the test plan lies beside this file
{model}
{tools}  # programs whose --help may be run, to verify the skill's commands
# links = true  # request its links, to find the dead ones

[referee]
rule = "auto"  # or "must-have": stricter, for a model that answers alike every time
{review}

{proposer}

[budget]
experiments = {experiments}
plateau = 2  # stop after two in a row without a keep
calls = 2000  # a hard ceiling on paid calls; also: usd
uncertain = 3  # calls of unknown outcome that may be written off
"""


def is_skill(path: Path) -> bool:
    names = [path.name] if path.is_file() else os.listdir(path) if path.is_dir() else []  # noqa: PTH208
    return "skill.md" in map(str.lower, names)


def init_skill(
    folder: Path, *, output: Path, model: str | None, yes: bool, fast: bool = False, force: bool = False
) -> None:
    from keepgain.cli.skill import write_plan
    from keepgain.report.skill_plan import review_text
    from keepgain.skills.dependencies import declared
    from keepgain.skills.review import review
    from keepgain.skills.target import locate, read_skill
    from keepgain.study.models import model_table

    folder, skill = locate(folder).resolve(), read_skill(folder)
    declared(skill.document)
    if model:
        model_table({}, model)
    home = output.resolve().parent
    if not folder.is_relative_to(home):  # A study's paths start from its own folder.
        home = folder if folder.is_dir() else folder.parent
        output = home / output.name
    if output.exists() and not force:
        raise InputError(f"{output} exists. Edit it, then run `keepgain skill plan`; or remove it and begin again.")
    print(printable(review_text(skill, review(skill, folder))))
    output.write_text(_study(skill, folder.relative_to(home), folder.is_dir(), model, fast), encoding="utf-8")
    print(printable(f"Wrote {output}." + " Pass it to each command with --study." * (home != Path.cwd().resolve())))
    if model or any(path.startswith(("evals/", "tests/")) for path in skill.files):
        write_plan(output, None, yes)
    else:
        print("Name a model there, as `measure.model`, then run `keepgain skill plan` to write the test plan.")


def _study(skill: "Skill", location: Path, is_folder: bool, model: str | None, fast: bool) -> str:
    from keepgain.skills.external import mentions
    from keepgain.skills.scan import scan

    root = location if is_folder else location.parent
    files = list(dict.fromkeys([*skill.prose, *skill.code, *(finding.path for finding in scan(skill))]))
    paths = [(root / path).as_posix() for path in files] if len(files) <= _LISTED else [f"{root.as_posix()}/"]
    editable = [
        "/" + re.sub(r"([*?\[\\])", r"\\\1", path.removeprefix("./")) + "**" * path.endswith("/") for path in paths
    ]
    flagged = {m.tool for m in mentions(skill) if any(word.startswith("-") for word in m.arguments)}
    tools = sorted(tool for tool in flagged if tool in skill.code or shutil.which(tool))
    risks = skill.risks()
    return _STUDY.format(
        goal=_toml(f"Make {skill.name} do what it promises, with one focused patch at a time"),
        editable=_toml(editable),
        skill=_toml(location.as_posix()),
        mode=f"{skill.mode} target",
        model=f"model = {_toml(model)}" if model else '# model = "anthropic:<id>"  # or openai:<id>, or agent:claude',
        tools=f"# tools = {_toml(tools)}",
        review=f"review = true  # advisory mode, since {' and '.join(risks)}"
        if risks
        else "# review = true  # advisory mode: you review every keep",
        proposer='[proposer]\nkind = "model"' if model else '[proposer]\nkind = "model"  # or "agent"',
        experiments=3 if fast else 5,
    )


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
