"""The owner's program as the target: it runs in the version under test, reads one input and prints the answer."""

from collections.abc import Sequence

from keepgain.measures.base import Failure
from keepgain.measures.cases.layout import Layout
from keepgain.measures.cases.parts import Attempt, Context, Question, Target, each
from keepgain.models.reasoning import without_reasoning
from keepgain.store.files import sha256
from keepgain.study.cases import CaseTable
from keepgain.wording import command_text
from keepgain.workspace.checkout import Checkout


class CommandTarget(Target):
    def __init__(self, context: Context, table: CaseTable) -> None:
        super().__init__(context)
        self._command, self._timeout, self.concurrency = table.command or "", table.timeout, table.concurrency

    def describe(self) -> str:
        return command_text(self._command)

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        commits = {question.draw.commit for question in questions}
        copies = {commit: self.context.copies.of(commit, commits) for commit in commits}
        try:
            return each(lambda one: self.once(one, lambda: self._run(one, copies)), questions, self.concurrency)
        finally:
            for copy in copies.values():
                self.context.copies.restore(copy, "the command")

    def _run(self, question: Question, copies: dict[str, Checkout]) -> Attempt:
        case, draw, copy = question.case, question.draw, copies[question.draw.commit]
        seed = int(sha256(f"{question.job.name} {case.id} {draw.repeat}")[:7], 16)
        env = {**self.context.slot, "KEEPGAIN_SEED": str(seed)}
        shell = self.context.site.shell
        result = shell.run(self._command, copy.cwd, timeout=self._timeout, root=copy.root, env=env, stdin=case.input)
        if result.ok:
            return Attempt(question, without_reasoning(result.stdout).strip(), seconds=result.seconds)
        reason, output = f"the command {result.failure()} on case {case.id}", result.tail()
        # A crashed candidate's output goes to its proposer, and may quote the input.
        unseen = Layout.of(self.context.state).cases[case.id].split != "development"
        if unseen and question.job.stage in ("search", "ablation"):
            reason, output = f"the command {result.failure()} on a validation case, whose output is withheld", ""
        raise Failure("crash", reason, output, draw.commit, draw=draw, summary=reason)
