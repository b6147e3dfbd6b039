"""What the rest of the program may ask of any `[measure]` table, so that none of it tests for a kind of study."""

from typing import ClassVar, Literal

from keepgain.study.base import Command, Table


class MeasureTable(Table):
    kind: ClassVar[str]
    """The key that marks this kind of table. It also names its runs in the archive."""
    target_type: ClassVar[Literal["code", "instruction"]] = "instruction"
    other_files: ClassVar[Literal["all", "if_few", "none"]] = "if_few"
    """Which files of a plain folder go into a version besides the editable ones. A prompt may lie in Downloads."""
    version_acts: ClassVar[bool] = False
    """The version under test runs scripts or directs an agent, so its answers may quote any file in its copy."""
    exports: ClassVar[tuple[str, ...]] = ()
    """What `keepgain export` can write besides the files that every run has."""

    def preset(self) -> str:
        """The name of its measure."""
        return self.kind

    def main_command(self) -> Command | None:
        """The command that runs a version."""
        return None

    def build_command(self) -> Command | None:
        return None

    def commands(self) -> list[Command]:
        """Every command that it runs in a version's copy."""
        return []

    def edits_text_only(self) -> bool:
        """Whether a change can only be to prose, so that advice on code would mislead."""
        return False

    def combines(self, rule_version: int) -> bool:
        """Whether near misses are tried together, in a run of this rule version."""
        return False

    def needs_sandbox(self) -> bool:
        return True

    def roles(self) -> dict[str, str]:
        """The names of the models that it calls, by role: `target` or `judge`."""
        return {}

    def main_model(self) -> str | None:
        """The model that the table's `model` key names."""
        return self.roles().get("target")

    def command_usd(self) -> float | None:
        """What one run of its command costs, if that is paid."""
        return None

    def pays_before_commands(self) -> bool:
        """Whether one of its commands cannot be tried without a paid step."""
        return bool(self.command_usd())

    def subject(self) -> str | None:
        """The path of what is improved, where the table names one."""
        return None

    def grading(self) -> str:
        """How an answer is graded: a built-in grader's name, `judge`, or empty."""
        return ""

    def harness(self) -> Command:
        """What measures, for a summary: the command, or the table's first line."""
        return self.main_command() or f"{self.kind} = {getattr(self, self.kind)}"

    def extraction(self) -> str | None:
        """How the number is read from the command's output, for a summary."""
        return None
