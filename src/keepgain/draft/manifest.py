"""A drafted benchmark's folder, and the `draft.toml` in it that says how to run and test it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationError

from keepgain.errors import InputError
from keepgain.study.base import Table
from keepgain.study.command import Amount
from keepgain.study.place import read_toml

FOLDER, MANIFEST = "keepgain-bench", "draft.toml"
INPUTS, HIDDEN = f"{FOLDER}/inputs", f"{FOLDER}/hidden"


class Fault(Exception):
    """The draft failed a test. The message tells its writer what to mend."""


class Probe(Table):
    """An edit to the project's code, whose effect the benchmark must show."""

    file: str
    search: str = Field(min_length=1)
    replace: str


class Manifest(Table):
    version: Literal[1] = 1
    run: str = Field(min_length=1)
    build: str = ""
    metric: str = Field("ms", pattern=r"^\w+$")
    direction: Literal["lower", "higher"] = "lower"
    tolerance: Amount | None = None
    spoil: Annotated[list[Probe], BeforeValidator(lambda given: [given] if isinstance(given, dict) else given)] = Field(
        min_length=1, max_length=5
    )
    worsen: Annotated[Probe, BeforeValidator(lambda given: given[0] if isinstance(given, list) and given else given)]

    def output_command(self, inputs: str) -> str:
        return f"{self.run.strip()} {inputs}"

    def measure_command(self, inputs: str) -> str:
        """The number is on standard error. The results are dropped, so that none can be read as the number."""
        return f"{self.output_command(inputs)} > /dev/null"


def read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    if not file.is_file():
        raise Fault(f"There is no {FOLDER}/{MANIFEST}.")
    try:
        return Manifest.model_validate(read_toml(file))
    except InputError as error:
        raise Fault(str(error).replace(str(folder), FOLDER)) from None
    except ValidationError as error:
        problems = (f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}" for each in error.errors())
        raise Fault(f"{FOLDER}/{MANIFEST} needs mending: {'; '.join(problems)}.") from None
