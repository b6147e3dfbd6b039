"""A coding agent as the proposer: one agent run for each turn."""

from keepgain.errors import InputError
from keepgain.models.agent.presets import PRESETS
from keepgain.models.agent.program import installed
from keepgain.models.agent.run import Agent
from keepgain.models.base import Request
from keepgain.proposers.agent.reply import proposal_from, wants_ideas
from keepgain.proposers.base import Proposal, ProposerFailed, Task
from keepgain.study.agent import AgentProposer
from keepgain.workspace.site import Site


class AgentEdits:
    repairs = True

    def __init__(self, site: Site, table: AgentProposer) -> None:
        self.site, self.table = site, table

    def describe(self) -> str:
        return f"agent {self._agent().describe()}"

    def propose(self, task: Task) -> Proposal:
        site, agent = self.site, self._agent()
        prompt = site.render(
            "agent_edit.md.j2", brief=task.brief, commands=agent.access == "run", wants_ideas=wants_ideas(site)
        )
        request = Request(task.key("agent"), "proposal", "", prompt, loose=True)
        run = agent.run(request, task.workdir, root=task.root(site.repo.prefix), wanted=site.scope.editable)
        # An agent that ends in an error or at a limit has often made its edit, and that is paid for.
        if run.status != "ok" and not any(map(site.scope.editable, run.changed)):
            raise ProposerFailed(f"{agent.program.name} failed: {run.reason}")
        data = {"receipts": [run.receipt]} | ({} if run.status == "ok" else {"cut_short": run.reason})
        return proposal_from(task, run.text, run.changed, data)

    def _agent(self) -> Agent:
        table = self.table
        name = table.agent or [*installed(), ""][0]
        if not name:
            raise InputError(f"No coding agent is on PATH. Install one of {', '.join(PRESETS)}, and log in.")
        label = f"{name}/{table.model}" if table.model else name
        return Agent(self.site, label, "proposer", timeout=table.timeout, args=table.args, usd=table.usd)
