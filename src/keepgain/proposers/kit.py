"""The kit's generator: one call, which sees the baseline's development answers and nothing else."""

from keepgain.presets.kit.calls import generating, kit_model, provider_record
from keepgain.presets.kit.folder import open_kit
from keepgain.proposers.base import Proposal, ProposerFailed, Task
from keepgain.store.files import sha256, write_json
from keepgain.study.kit import MODEL, SKILL
from keepgain.study.proposers import ModelProposer
from keepgain.workspace.site import Site


class KitGenerator:
    repairs = False

    def __init__(self, site: Site, table: ModelProposer) -> None:
        self._site = site

    def describe(self) -> str:
        return f"{self._site.study.models[MODEL].name} revises the instruction once, from the development answers"

    def propose(self, task: Task) -> Proposal:
        site, run = self._site, task.state.id
        kit = open_kit(site.place.folder)
        cases = {case.id: case for case in kit.split("development")}
        samples = task.state.of_best[task.state.baseline]
        request = generating(kit, [(cases[str(one.case)], one.repeat, one.detail["answer"]) for one in samples])
        context = {"input": request.user, "inputSha256": sha256(request.user), "source": "development cases only"}
        write_json(site.folder.result(f"{run}.generation-context"), context | {"runId": run})
        answer = kit_model(site, kit, "proposer").ask(request)
        if not answer.ok:
            raise ProposerFailed(f"the generator's call was written off ({answer.reason})")
        skill = answer.value["skill"]
        candidate = {"skill": skill, "skillSha256": sha256(skill), "generationResponseId": answer.response_id}
        write_json(site.folder.result(f"{run}.candidate"), candidate | {"runId": run})
        (task.workdir / SKILL).write_bytes(skill.encode())
        return Proposal("revise the instruction from its development answers", {"generation": provider_record(answer)})
