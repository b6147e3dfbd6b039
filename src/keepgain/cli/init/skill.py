"""`keepgain init FOLDER`: a study and a test plan for a skill."""

import re
import shutil
from pathlib import Path

from keepgain.cli.init.allowing import allow_line
from keepgain.cli.init.budget import Workload, with_ceilings
from keepgain.cli.init.text import DEFAULT_MODELS, Common, effort_line, line, model_with_a_key, toml
from keepgain.errors import InputError
from keepgain.report.skill.plan import review_text
from keepgain.report.text import printable
from keepgain.skills import references
from keepgain.skills.dependencies import declared
from keepgain.skills.external import mentions
from keepgain.skills.review import review
from keepgain.skills.scan import scan
from keepgain.skills.target import Skill, locate, read_skill
from keepgain.store.files import write_bytes
from keepgain.study.models import model_table
from keepgain.wording import some

_LISTED = 12
"""Up to this many files are named one by one in `editable`."""
_CALLS_AN_EXPERIMENT, _CASE_CHARS = 240, 4_000
_HELD_OUT_ANSWERS, _JUDGING = 64, (144, 48_000)
"""A default plan's confirmation at worst: answers from a skill of twice the size, and the judge's calls and size."""
_STUDY = """\
goal = {goal}
editable = {editable}

[measure]
skill = {skill}  # {mode} target
plan = {plan}
{model}  # follows the skill; agent:claude gets it installed
{judge}  # writes the plan and grades the answers; by default `model`
# tools = {tools}  # programs whose --help may be run, to verify the skill's commands
# links = true  # request its links, to find the dead ones
{allow}{table}
[referee]
rule = "auto"  # or "must-have": stricter, for a model that answers alike every time
{review}

[proposer]
kind = "model"  # or "agent"
{writer}
[budget]
experiments = {experiments}
plateau = 2  # stop after two in a row without a keep
calls = 2000  # a hard ceiling on paid calls; also: usd
uncertain = 70  # calls of unknown outcome that may be written off
"""
_OWN_SERVER = """
# [models.mine]  # a server of your own, such as Ollama or llama.cpp. Name it above: model = "mine"
# api = "chat"
# name = "<id>"
# base_url = "http://127.0.0.1:8080/v1"
"""


def init_skill(
    folder: Path,
    common: Common,
    *,
    output: Path,
    model: str | None,
    yes: bool,
    judge: str | None = None,
    fast: bool = False,
    force: bool = False,
) -> None:
    from keepgain.cli.skill import write_plan

    folder, skill = locate(folder).resolve(), read_skill(folder)
    declared(skill.document)  # Unreadable frontmatter is refused before anything is written.
    model = model or model_with_a_key()
    for name in filter(None, (model, judge)):
        model_table({}, name)
    if not folder.is_relative_to(output.resolve().parent):  # A study's paths start from its own folder.
        output = (folder if folder.is_dir() else folder.parent) / output.name
    if output.exists() and not force:
        raise InputError(f"{output} exists already. Edit it, name another with --study, or replace it with --force.")
    print(printable(review_text(skill, review(skill, folder))))
    allow = allow_line(skill, folder, yes)
    text = common.over(_study(skill, folder, output.resolve().parent, model, judge, fast, allow))
    text, ceilings = with_ceilings(text, _workload(skill))
    write_bytes(output, text.encode(errors="replace"))
    hint = "" if output.resolve() == Path("keepgain.toml").resolve() else " Pass it to each command with --study."
    print(printable("\n".join([*ceilings, f"Wrote {output}.{hint}"])))
    if tools := some(_tools(skill)):
        print(printable(f"The flags that it gives to {tools} are not verified unless you set `measure.tools`."))
    if model or judge or any(path.startswith(("evals/", "tests/")) for path in skill.files):
        write_plan(output, None, yes)
    else:
        print(
            "Name a model there, as `measure.model`, and cap it with `budget.usd`, or run this again with --model and "
            "--force. Then `keepgain skill plan` writes the test plan."
        )


def _workload(skill: Skill) -> Workload:
    on_demand = references.opens_on_demand(skill)
    chars = len(references.system_message(skill, on_demand=on_demand).encode()) + _CASE_CHARS
    sizes = [2 * chars, 2 * chars + references.OPENED_CHARS] if on_demand else [2 * chars]
    return Workload(_CALLS_AN_EXPERIMENT, chars, held_back=(*((_HELD_OUT_ANSWERS, size) for size in sizes), _JUDGING))


def _study(skill: Skill, target: Path, home: Path, model: str | None, judge: str | None, fast: bool, allow: str) -> str:
    # A plan that is there already may be another skill's.
    taken = (home / "keepgain.plan.json").exists()
    risks = " and ".join(skill.risks())
    table = _model_table(model) if model and model in DEFAULT_MODELS.values() else ""
    return _STUDY.format(
        table=table if model else _OWN_SERVER,
        judge=f"judge = {toml(judge)}" if judge else '# judge = "anthropic:<id>"',
        # Whoever names a judge has a weak model follow the skill, which should not write the patches.
        writer=f"model = {toml(judge)}\n" if judge else '# model = "anthropic:<id>"  # by default `measure.model`\n',
        allow=allow,
        goal=toml(f"Make {skill.name} do what it promises, with one focused patch at a time"),
        editable=toml(_editable(skill, (target if target.is_dir() else target.parent).relative_to(home))),
        skill=toml(target.relative_to(home).as_posix()),
        mode=skill.mode,
        plan=toml(f"keepgain.{skill.name}.plan.json" if taken else "keepgain.plan.json"),
        model=f"model = {toml('target' if table else model)}" if model else '# model = "anthropic:<id>"',
        tools=toml(_tools(skill)),
        review=f"review = true  # advisory mode, since {risks}" if risks else "# review = true  # you review each keep",
        experiments=3 if fast else 5,
    )


def _tools(skill: Skill) -> list[str]:
    """The programs that the skill gives flags to, and that could be asked for their help."""
    flagged = {mention.tool for mention in mentions(skill) if any(word[:1] == "-" for word in mention.arguments)}
    return sorted(tool for tool in flagged if tool in skill.code or shutil.which(tool))


def _model_table(model: str) -> str:
    """The `[models.target]` table. It sets no output cap, so that an edit may be longer than an answer."""
    table = model_table({}, model)
    return "\n".join(["", "[models.target]", line("api", table.api), line("name", table.name), effort_line(model), ""])


def _editable(skill: Skill, root: Path) -> list[str]:

    def anchored(path: Path) -> str:
        return "".join("/" + re.sub(r"([*?\[\\])", r"\\\1", part) for part in path.parts)

    # A .env is in no version, and a pattern that matches nothing would stop the run.
    flagged = [finding.path for finding in scan(skill) if Path(finding.path).name != ".env"]
    files = dict.fromkeys([*skill.prose, *skill.code, *flagged])
    return [anchored(root / path) for path in files] if len(files) <= _LISTED else [f"{anchored(root)}/**"]
