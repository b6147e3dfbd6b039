"""Has a draft written, tests it, and sends it back until it passes.

Its calls come before any run, so they have receipts and ceilings of their own. Each turn's files are saved in the state
folder, so the same command goes on from the last of them, and pays for nothing twice.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from keepgain.draft.examine import Passed, Rows, StudyOf, examine, require_working_project
from keepgain.draft.manifest import FOLDER, Fault
from keepgain.draft.writers import Turn, Writer, copy_draft, make_writer
from keepgain.errors import Blocked, InputError, OverBudget
from keepgain.skills.install import SHIPPED
from keepgain.store.files import canonical, sha256
from keepgain.store.receipts import Receipts
from keepgain.store.spend import read_spend
from keepgain.wording import abridge, dollars, plural
from keepgain.workspace.scratch import remove
from keepgain.workspace.site import Site

GUIDE = SHIPPED / "references" / "benchmark.md"
"""What a draft must be. A writer that keepgain runs and an agent in a chat read the same page."""
TURNS = 4
_CALLS = 2 * TURNS
"""Beside the turns, a model may choose the files to read, and a call may have to be repeated."""
_FAULT_CHARS = 6000


@dataclass(frozen=True)
class Owner:
    """How drafting talks to whoever asked for it."""

    agrees: Callable[[str], bool]
    tell: Callable[[str], None]


class Drafting:
    def __init__(self, site: Site, version: str, facts: Rows, study_of: StudyOf, owner: Owner) -> None:
        self._site, self._facts, self._study_of, self._owner = site, facts, study_of, owner
        self._version, study = version, site.study
        work = [
            study.goal,
            study.editable,
            [table.model_dump(include={"kind", "agent", "model"}) for table in study.proposer],
        ]
        self._name = f"draft-{sha256(canonical(work))[:12]}"
        self._saved, self._calls = site.place.private_path / f"{self._name}-v1", site.folder.calls(self._name)

    def passing_draft(self) -> Passed:
        """The last saved draft if it passes, and else a new one that does."""
        writer = make_writer(self._site)
        who = writer.describe()
        self._owner.tell("Trying the project's own build and tests...")
        require_working_project(self._site, self._version)
        done, fault = max((int(path.name) for path in self._saved.glob("[0-9]*")), default=0), ""
        if done:
            try:
                return self._examine(done)
            except Fault as error:
                fault = str(error)
        self._open_receipts(writer, who)
        unmended = fault
        try:
            for n in range(done + 1, done + 1 + TURNS):
                try:
                    self._write(writer, n, fault)
                    unmended = ""
                    return self._examine(n)
                except Fault as error:
                    # A turn that gives no files leaves the last draft as it was, and so its fault too.
                    fault = f"{error}\nThe draft before it still fails: {unmended}" if unmended else str(error)
                    unmended = unmended or (fault if any((self._saved / str(n)).iterdir()) else "")
                    self._owner.tell(f"Draft {n} failed. {abridge(fault.splitlines()[0], 300)}")
        except (Blocked, OverBudget) as error:
            raise Blocked(
                f"Drafting stopped: {error}\nThere is no run yet, so go on with the same `keepgain init`. It reuses "
                f"every finished call. {self.bill()}"
            ) from None
        finally:
            self._site.receipts.close()
        raise InputError(
            f"No draft passed the tests in {TURNS} turns. {self.bill()}\nYou may mend the last one yourself, in "
            f"{self._site.relative(self._saved / str(done + TURNS))}. The same `keepgain init` tests it, and then asks "
            "for more turns. Or give your own benchmark with --command. The last fault:\n"
            + abridge(fault, _FAULT_CHARS, head=0.5)
        )

    def bill(self) -> str:
        spend = read_spend(self._calls)
        cost = "" if spend["usd"] is None else f", {dollars(spend['usd'])}"
        return f"Drafting took {plural(spend['calls'], 'call')}{cost}. Receipts: {self._site.relative(self._calls)}"

    def _examine(self, n: int) -> Passed:
        self._owner.tell(f"Testing draft {n}...")
        return examine(self._site, self._version, self._saved / str(n), self._study_of)

    def _open_receipts(self, writer: Writer, who: str) -> None:
        """Ask for the owner's yes to the most that the turns can cost, and hold the calls to that."""
        site, lost = self._site, read_spend(self._calls)["uncertain"]
        each = writer.worst_usd(self._task("x" * _FAULT_CHARS))
        cap = None if each is None else (TURNS + 1) * each
        cost = "an unknown price" if cap is None else dollars(cap)
        question = [
            f"No benchmark was found. One can be drafted by {who}. That sends it your code, and takes at most {TURNS} "
            f"turns, {_CALLS} calls and {cost}.",
            f"It writes off {plural(lost, 'earlier call')} of unknown outcome." if lost else "",
            f"The drafts run without a sandbox, as {site.shell.sandbox.absent}." if site.shell.sandbox.absent else "",
        ]
        if not self._owner.agrees(" ".join([*filter(None, question), "Go ahead?"])):
            raise InputError(
                "That was not a yes, so nothing was drafted. Answer yes, pass --yes, or give your own benchmark with "
                "--command."
            )
        site.receipts = receipts = Receipts(
            self._calls, self._name, calls=None, usd=None, uncertain=lost, identity={}, runner_sha256=""
        )
        calls, usd = receipts.spent()
        receipts.max_calls, receipts.max_usd = calls + _CALLS, None if cap is None or usd is None else usd + cap

    def _write(self, writer: Writer, n: int, fault: str) -> None:
        """Take turn `n`, and save its files. After a turn that gives none, the last draft stands."""
        self._owner.tell(f"Writing draft {n}...")
        site, workdir = self._site, self._site.workdir("draft")
        workdir.reset(self._version)
        turn, last = Turn(n, self._task(fault), workdir), self._saved / str(n - 1)
        remove(turn.folder)
        copy_draft(site, last, turn.folder)
        try:
            writer.write(turn)
            self._save(turn.folder, n)
        except Fault:
            self._save(last, n)
            raise

    def _save(self, source: Path, n: int) -> None:
        partial = self._saved / "partial"
        remove(partial)
        partial.mkdir(parents=True)
        copy_draft(self._site, source, partial)
        partial.rename(self._saved / str(n))

    def _task(self, fault: str) -> str:
        return self._site.render(
            "draft.md.j2",
            goal=self._site.study.goal,
            facts=self._facts,
            guide=GUIDE.read_text(encoding="utf-8"),
            fault=abridge(fault, _FAULT_CHARS, head=0.5),
        )


def install(site: Site, passed: Passed) -> None:
    """Put a draft into the owner's folder, whole or not at all."""
    partial = site.place.private_path / "benchmark"
    remove(partial)
    copy_draft(site, passed.folder, partial)
    partial.rename(site.base / FOLDER)
