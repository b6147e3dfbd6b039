"""An agent program in a model's place, for a user who has a subscription and no key."""

import json
from dataclasses import replace

from keepgain.errors import InputError
from keepgain.models.agent.program import Program, read_ending
from keepgain.models.base import Provider, Reply, Request
from keepgain.store.files import Json
from keepgain.study.models import ModelTable
from keepgain.workspace.scratch import remove
from keepgain.workspace.site import Site

AT_ONCE = 4
NO_CAP = "Remove `budget.usd`, and cap the agent's runs with `budget.calls`"


class ProgramProvider(Provider):
    """What every use of an agent program shares."""

    def __init__(self, table: ModelTable, program: Program) -> None:
        super().__init__(table)
        self.program = program
        if "concurrency" not in table.model_fields_set:
            self.concurrency = AT_ONCE

    def problem(self) -> str | None:
        return self.program.problem()

    def payer(self) -> str:
        return self.program.login().payer

    def body(self, request: Request) -> Json:
        return {"agent": self.program.label, "args": list(self.program.args), "prompt": request.user}

    def worst_usd(self, request: Request) -> float | None:
        return self.program.usd


class AgentProvider(ProgramProvider):
    """`agent:<preset>[/<model>]` as a model: it has no tools, and answers in an empty folder."""

    def __init__(self, site: Site, table: ModelTable) -> None:
        preset, _, model = table.name.partition("/")
        super().__init__(table, Program(site, preset, model or None, table.timeout))
        if site.study.budget.usd is not None:
            raise InputError(f"`budget.usd` cannot be enforced on agent:{table.name}, as a model. {NO_CAP}.")

    def body(self, request: Request) -> Json:
        wanted = request.schema or (request.form and (request.form.schema or {"type": "object"}))
        schema = json.dumps(wanted, ensure_ascii=False) if wanted else ""
        system = self.program.site.render("agent_answer.md.j2", system=request.system, schema=schema)
        return super().body(request) | {"system": system}

    def send(self, body: Json) -> Json:
        folder = self.program.site.fresh_path("empty")
        folder.mkdir()
        try:
            return {"payload": self.program.run(body["prompt"], folder, "answer", system=body["system"])}
        finally:
            remove(folder)

    def read(self, request: Request, response: Json) -> Reply:
        reply = read_ending(response["payload"])
        if reply.kind == "unusable":  # the agent failed, and a missing answer is not a wrong one
            return replace(reply, kind="uncertain")
        return replace(reply, model=response["payload"]["report"]["model"] if reply.kind == "answer" else None)
