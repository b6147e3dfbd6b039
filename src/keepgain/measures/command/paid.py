"""Commands that cost money: a yes and a receipt for each."""

from collections.abc import Callable
from dataclasses import asdict

from keepgain.errors import Blocked
from keepgain.measures.base import Bench, Failure, Job, WorkerLost
from keepgain.store.files import Json
from keepgain.store.receipts import NotSent, Order
from keepgain.store.records import Sample
from keepgain.workspace.site import Site


def pay_command(site: Site, order: Order, question: str | None, send: Callable[[], Json]) -> Json | None:
    """The command's response, or None if it was written off. `question` must get a yes before anything is sent."""
    refused = False

    def ask_and_send() -> Json:
        nonlocal refused
        # Asked only now, when the ceilings are known to leave room and no earlier receipt answers the order.
        if question and not site.ask(question):
            refused = True
            raise NotSent("the owner did not approve it")
        return send()

    response = site.receipts.pay(order, ask_and_send).response
    if refused:
        raise Blocked(
            f"A paid step needs a yes: {question} Go on with `keepgain resume --yes`, or approve paid commands up to "
            "`budget.usd` with `budget.approve_paid = true`."
        )
    return response


class PaidBench:
    def __init__(self, site: Site, bench: Bench, command: str, usd: float) -> None:
        self._site, self._bench, self._command, self._usd = site, bench, command, usd
        self.log = ""

    def vet(self, commit: str, *, keeping: bool) -> None:
        self._bench.vet(commit, keeping=keeping)

    def take(self, job: Job) -> list[Sample]:
        samples = []
        for position, draw in enumerate(job.draws):
            one = Job(job.stage, f"{job.name}/{position}", [draw])
            # A written-off measurement is missing data, so another is bought in its place.
            attempt = 0
            while (response := self._buy(one, attempt)) is None:
                attempt += 1
            if "failure" in response:
                raise Failure(*response["failure"])
            samples.append(Sample(**response["payload"]))
        self.log = self._bench.log
        return samples

    def close(self) -> None:
        self._bench.close()

    def _buy(self, job: Job, attempt: int) -> Json | None:
        lost: list[WorkerLost] = []

        def send() -> Json:
            try:
                return {"payload": asdict(self._bench.take(job)[0])}
            except Failure as failure:
                return {"failure": list(failure.args)}
            except WorkerLost as error:
                lost.append(error)
                raise

        body = {"command": self._command, **asdict(job.draws[0])}
        order = Order(f"{job.name}/{attempt}", "measure", job.stage, body, self._usd, payee=self._command)
        question = f"Run `{self._command}` for ${self._usd:g}?"
        response = pay_command(self._site, order, None if self._site.study.budget.approve_paid else question, send)
        if lost:  # its receipt is uncertain, and has been written off; the next try needs another bench
            raise lost[0]
        return response
