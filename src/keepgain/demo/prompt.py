"""The prompt demo: sort a bike-share help desk's messages, on the embedded model.

A model wrote the 160 messages, and they are model-labelled.
"""

from pathlib import Path

from keepgain.errors import InputError
from keepgain.models.local.provider import missing_extra
from keepgain.store.spare import spare_path
from keepgain.workspace.scratch import remove

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_PROMPT = """\
Classify each message from a customer of our bike-share scheme.
Labels: account, bike_fault, lost_property, payment, station
"""

_STUDY = f"""\
# A model wrote the messages in cases.csv, and they are model-labelled.
goal = "Sort the help desk's messages by topic"
editable = ["prompt.txt"]

[measure]
cases = "cases.csv"
input = "message"
expected = "topic"
model = "local:{MODEL}"  # 0.7 GB, downloaded once
development = 35
validation = 45
heldout = 80

[proposer]
kind = "examples"  # with a stronger model at hand, add one of kind = "model" to rewrite the instructions

[budget]
experiments = 6
"""


def create(folder: Path) -> None:
    """Write the study, its prompt and its cases."""
    if problem := missing_extra():
        raise InputError(problem)
    folder.mkdir(parents=True, exist_ok=True)
    if spare := spare_path(folder.resolve()):  # of an earlier demo in a folder of this name, which used the cases
        remove(spare)
    (folder / "keepgain.toml").write_text(_STUDY, encoding="utf-8")
    (folder / "prompt.txt").write_text(_PROMPT, encoding="utf-8")
    (folder / "cases.csv").write_bytes(Path(__file__).with_name("prompt_cases.csv").read_bytes())
