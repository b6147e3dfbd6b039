"""Everything that a model is told comes from a Jinja file, which a file of the same name in `[brief] templates`
replaces."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from keepgain.errors import InputError
from keepgain.study.place import read_text
from keepgain.wording import abridge, fence

if TYPE_CHECKING:
    from jinja2 import Environment

    from keepgain.study.schema import Study

BUILT_IN = Path(__file__).with_name("templates")


def overrides(study: "Study", base: Path) -> Path | None:
    """The study's own folder of templates."""
    if study.brief.templates is None:
        return None
    folder = base / study.brief.templates
    if not folder.is_dir():
        raise InputError(f"`brief.templates` names {folder}, which is not a folder. Create it, or remove the key.")
    return folder


def render(name: str, folder: Path | None = None, /, **values: object) -> str:
    """The template `name` from `folder` if it is there, or else the built-in one."""
    try:
        return _environment(folder).get_template(name).render(**values).strip() + "\n"
    except Exception as error:
        if folder is None or not any(folder.iterdir()):
            raise
        where = f"{getattr(error, 'name', None) or name}"
        if line := getattr(error, "lineno", None):
            where += f", line {line},"
        raise InputError(
            f"The template {where} in {folder} does not work: {error}. It can use: {', '.join(sorted(values))}. "
            f"Mend it, or copy the built-in one from {BUILT_IN}."
        ) from None


@lru_cache(maxsize=16)
def _environment(folder: Path | None) -> "Environment":
    from jinja2 import FunctionLoader, StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def load(name: str) -> tuple[str, str, None] | None:
        # `default/<name>` lets an override include or extend the template that it replaces.
        homes = [BUILT_IN] if folder is None or name.startswith("default/") else [folder, BUILT_IN]
        paths = (home / Path(name).name for home in homes)
        return next(((read_text(path), str(path), None) for path in paths if path.is_file()), None)

    # Sandboxed, since a study of the templates lets a model write them.
    environment = ImmutableSandboxedEnvironment(
        loader=FunctionLoader(load), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(fence=fence, clip=abridge)
    return environment
