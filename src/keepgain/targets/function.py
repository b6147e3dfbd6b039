"""A function that was passed to the Python API as the target. It runs in this process, and is handed each version."""

import json
import time
import traceback
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from keepgain.cases.case import Case
from keepgain.errors import InputError
from keepgain.gateway.running import in_this_process
from keepgain.gateway.visit import Visit
from keepgain.models.reasoning import without_reasoning
from keepgain.targets.runnable import Ran, Runnable
from keepgain.wording import some
from keepgain.workspace.checkout import Checkout


@dataclass(frozen=True)
class Version:
    """The version under test, as a target function gets it."""

    texts: Mapping[str, str]
    """Each editable file's text by its path, or with `prompt` in the study, each prompt's by its name."""
    folder: Path
    """A copy of the project that holds it."""
    seed: int

    @property
    def prompt(self) -> str:
        """The one editable text."""
        if len(self.texts) != 1:
            raise InputError(f"The study edits {some(list(self.texts))}. Take one of them from `version.texts`.")
        return next(iter(self.texts.values()))


class FunctionTarget(Runnable):
    def describe(self) -> str:
        return "your function"

    def run(self, case: Case, copy: Checkout, seed: int, visit: Visit | None) -> Ran:
        site = self.context.site
        assert site.target
        version = Version(dict(self.context.texts.of(copy.commit or "")), copy.cwd, seed)
        with in_this_process(site, visit) if visit else nullcontext():
            began = time.perf_counter()
            try:
                answer = site.target(replace(case, expected=""), version)
                if answer is None:
                    return Ran("", failure="the function returned None")
                text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
            except InputError:
                raise
            except (Exception, SystemExit) as error:
                return Ran("", failure=f"the function raised {type(error).__name__}", output=traceback.format_exc(-8))
        return Ran(without_reasoning(text).strip(), time.perf_counter() - began)
