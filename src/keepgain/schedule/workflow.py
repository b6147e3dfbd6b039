"""The GitHub Actions workflow. Once written it is the owner's file, and only its schedule lines are edited."""

import json
import re
import shlex
from importlib.resources import files
from pathlib import Path

import jinja2

from keepgain.errors import InputError
from keepgain.schedule import terms
from keepgain.schedule.branch import Branch
from keepgain.store.files import sha256
from keepgain.study.place import Place, read_text
from keepgain.study.schema import Study

STEP_LIMIT, HOSTED_LIMIT = 360, 345
"""GitHub's limit on a step's minutes, and what its limit on a hosted job leaves for the run."""
_OTHER_STEPS = STEP_LIMIT - HOSTED_LIMIT
_MARK = "# keepgain schedule enable"


def _slug(branch: Branch, place: Place) -> str:
    parts = [*place.folder.relative_to(branch.top).parts, *([place.name] if place.suffix else [])]
    plain = [re.sub(r"[^A-Za-z0-9_]+", "_", part) for part in parts]
    # Two studies must never share a workflow, however alike their names.
    return "-".join(["autoresearch", *plain, *([sha256(branch.relative(place.file))[:6]] if parts else [])])


def workflow_path(branch: Branch, place: Place) -> Path:
    return branch.top / ".github" / "workflows" / f"{_slug(branch, place)}.yml"


def study_option(branch: Branch, place: Place) -> str:
    """The `--study` option for a command that runs at the top of the repository."""
    if _slug(branch, place) == "autoresearch":
        return ""
    return f" --study {shlex.quote(f'./{branch.relative(place.file)}')}"


def render(branch: Branch, place: Place, study: Study) -> str:
    table, minutes = terms.table_of(study), terms.minutes(study)
    if minutes > HOSTED_LIMIT and re.match("ubuntu-|macos-|windows-", table.runner[0]):
        raise InputError(
            f"The run may take {minutes} minutes, and a GitHub-hosted job leaves it {HOSTED_LIMIT}. Lower "
            "`budget.minutes` or `schedule.minutes`, name your own machine in `schedule.runner`, or use --crontab."
        )
    if re.search(r"\$\{\{|[\n*?\[\]]|^[!~#]", name := branch.relative(place.file)):
        raise InputError(f"GitHub would read the path {name!r} as a pattern or an expression. Rename it.")
    environment = jinja2.Environment("<%", "%>", "<<", ">>", trim_blocks=True, keep_trailing_newline=True)
    environment.filters["yaml"] = _yaml
    return environment.from_string(files(__package__).joinpath("workflow.yml.j2").read_text("utf-8")).render(
        name=f"keepgain ({name})",
        slug=_slug(branch, place),
        table=table,
        study=study_option(branch, place),
        summary=f'keepgain schedule summary{study_option(branch, place)} >> "$GITHUB_STEP_SUMMARY"',
        state=branch.relative(place.state_path),
        secrets=terms.secrets(study),
        sandbox=terms.needs_sandbox(study),
        minutes=minutes if minutes <= STEP_LIMIT else None,
        job_minutes=minutes + _OTHER_STEPS,
    )


def _yaml(value: str | list[str]) -> str:
    if isinstance(value, list):
        return _yaml(value[0]) if len(value) == 1 else f"[{', '.join(map(_quoted, value))}]"
    plain = re.fullmatch(r"[a-z]{2}[\w ./()\"$>-]*[ /-][\w ./()\"$>-]*[\w)\"]|results", value, re.ASCII)
    return value if plain else _quoted(value)


def _quoted(text: str) -> str:
    return "".join(
        char if char.isprintable() else f"\\U{ord(char):08x}" for char in json.dumps(text, ensure_ascii=False)
    )


def with_cron(text: str, cron: str | None) -> str:
    """The workflow with this schedule, or with none."""
    text = re.sub(rf"(?m)^.*{_MARK}[ \t]*\n", "", text)
    trigger = re.search(r"(?m)^([ \t]+)workflow_dispatch:", text)
    if not trigger or re.search(rf"(?m)^{trigger[1]}schedule:", text):
        raise InputError(
            "The workflow's triggers were edited by hand. Leave `workflow_dispatch:` on a line of its own under "
            "`on:`, with no `schedule:`, or write the file anew with `keepgain schedule`."
        )
    lines = f'{trigger[1]}schedule: {_MARK}\n{trigger[1]}  - cron: "{cron}" {_MARK}\n' if cron else ""
    return text[: trigger.start()] + lines + text[trigger.start() :]


def read_workflow(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} is missing. Write it with `keepgain schedule`.")
    return read_text(path)
