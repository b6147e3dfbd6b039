"""What the targets that run the owner's code share: each case is run in a copy of the version under test."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from keepgain.cases.case import Case
from keepgain.gateway.visit import Visit
from keepgain.measures.base import Failure
from keepgain.measures.cases.layout import Layout
from keepgain.measures.cases.parts import Attempt, Context, Question, Target, each
from keepgain.store.files import sha256
from keepgain.study.cases import CaseTable
from keepgain.workspace.checkout import Checkout


@dataclass(frozen=True)
class Ran:
    """One run of the program on one case."""

    text: str
    seconds: float | None = None
    failure: str = ""
    """What went wrong, such as "the command exited with status 1"; empty if nothing did."""
    output: str = ""
    timed_out: bool = False


class Runnable(Target):
    def __init__(self, context: Context, table: CaseTable) -> None:
        super().__init__(context)
        self.table, self.concurrency = table, table.concurrency

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        commits = {question.draw.commit for question in questions}
        copies = {commit: self.context.copies.of(commit, commits) for commit in commits}

        def attempt(question: Question) -> Attempt:
            return self.once(question, lambda: self.attempt(question, copies[question.draw.commit]))

        try:
            return each(attempt, questions, self.concurrency, self.interrupt)
        finally:
            for copy in copies.values():
                self.context.copies.restore(copy, "the command")

    def interrupt(self) -> None:
        """After Ctrl-C: begin no more paid work."""

    def attempt(self, question: Question, copy: Checkout) -> Attempt:
        ran = self.run(question.case, copy, seed_for(question.job.name, question), None)
        if ran.failure:
            raise self.crash(question, ran.failure, ran.output)
        return Attempt(question, ran.text, seconds=ran.seconds)

    @abstractmethod
    def run(self, case: Case, copy: Checkout, seed: int, visit: Visit | None) -> Ran:
        """Run the program once. Its model calls go to `visit`, if there is one."""

    def is_shown(self, case: Case) -> bool:
        """Whether proposers may read the case."""
        return Layout.of(self.context.state).cases[case.id].split == "development"

    def crash(self, question: Question, what: str, output: str) -> Failure:
        reason = f"{what} on case {question.case.id}"
        # A crashed candidate's output goes to its proposer, and may quote the input.
        if not self.is_shown(question.case) and question.job.stage in ("search", "ablation"):
            reason, output = f"{what} on a validation case, whose output is withheld", ""
        return Failure("crash", reason, output, question.draw.commit, draw=question.draw, summary=reason)


def seed_for(name: str, question: Question) -> int:
    return int(sha256(f"{name} {question.case.id} {question.draw.repeat}")[:7], 16)
