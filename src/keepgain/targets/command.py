"""The owner's command as the target: it runs in the version under test, reads one input and prints the answer."""

from keepgain.cases.case import Case
from keepgain.gateway.running import run_command
from keepgain.gateway.visit import Visit
from keepgain.models.reasoning import without_reasoning
from keepgain.targets.runnable import Ran, Runnable
from keepgain.wording import command_text
from keepgain.workspace.checkout import Checkout


class CommandTarget(Runnable):
    def describe(self) -> str:
        return command_text(self.table.command or "")

    def run(self, case: Case, copy: Checkout, seed: int, visit: Visit | None) -> Ran:
        env, command = {**self.context.slot, "KEEPGAIN_SEED": str(seed)}, self.table.command or ""
        result = run_command(self.context.site, visit, command, copy, self.table.timeout, env, case.input)
        failure = "" if result.ok else f"the command {result.failure()}"
        text = without_reasoning(result.stdout).strip()
        return Ran(text, result.seconds, failure, result.tail(), result.limit == "timeout")
