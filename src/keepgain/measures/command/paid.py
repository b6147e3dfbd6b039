"""Commands that cost money: a yes and a receipt for each."""

from collections.abc import Callable
from dataclasses import asdict, replace

from keepgain.errors import Blocked
from keepgain.measures.base import Bench, Failure, Job, Reference, WorkerLost
from keepgain.store.files import Json
from keepgain.store.orders import NotSent, Order, Paid
from keepgain.store.records import Sample
from keepgain.workspace.site import Site


def pay_command(site: Site, order: Order, question: str | None, send: Callable[[], Json]) -> Paid:
    """Pay for a command. `question` must get a yes before anything is sent. One that is written off has no response."""
    refused = False

    def ask_and_send() -> Json:
        nonlocal refused
        # Asked only now, when the ceilings are known to leave room and no earlier receipt answers the order.
        if question and not site.ask(question):
            refused = True
            raise NotSent("the owner did not approve it")
        return send()

    paid = site.receipts.pay(order, ask_and_send)
    if refused:
        raise Blocked(
            f"A paid step needs a yes: {question} Go on with `keepgain resume --yes`, or approve paid commands up to "
            "`budget.usd` with `budget.approve_paid = true`."
        )
    return paid


class PaidBench:
    def __init__(self, site: Site, bench: Bench, command: str, usd: float) -> None:
        self._site, self._bench, self._command, self._usd = site, bench, command, usd
        self.log = ""

    def vet(self, commit: str, *, keeping: bool, against: Reference | None = None) -> None:
        self._bench.vet(commit, keeping=keeping, against=against)

    def take(self, job: Job) -> list[Sample]:
        name = f"{job.name}/probe" if job.probe else job.name
        samples = [
            self._sample(replace(job, name=f"{name}/{position}", draws=[draw]))
            for position, draw in enumerate(job.draws)
        ]
        self.log = self._bench.log
        return samples

    def _sample(self, job: Job) -> Sample:
        """Buy one measurement. One that was written off, or that failed before, is followed by a new one."""
        attempt = 0
        while True:
            paid = self._buy(job, attempt)
            attempt += 1
            if paid.response is None or (paid.reused and job.probe):
                continue
            if "failure" not in paid.response:
                return Sample(**paid.response["payload"])
            final, summary = paid.response.get("final", False), paid.response.get("summary", "")
            if final or not paid.reused:
                raise Failure(*paid.response["failure"], draw=job.draws[0], final=final, summary=summary)

    def close(self) -> None:
        self._bench.close()

    def _buy(self, job: Job, attempt: int) -> Paid:
        lost: list[WorkerLost] = []

        def send() -> Json:
            try:
                return {"payload": asdict(self._bench.take(job)[0])}
            except Failure as failure:
                return {"failure": list(failure.args), "final": failure.final, "summary": failure.summary}
            except WorkerLost as error:
                lost.append(error)
                raise

        body = {"command": self._command, **asdict(job.draws[0])}
        order = Order(f"{job.name}/{attempt}", "measure", job.stage, body, self._usd, payee=self._command)
        question = f"Run `{self._command}` for ${self._usd:g}?"
        paid = pay_command(self._site, order, None if self._site.study.budget.approve_paid else question, send)
        if lost:  # its receipt is uncertain, and has been written off; the next try needs another bench
            raise lost[0]
        return paid
