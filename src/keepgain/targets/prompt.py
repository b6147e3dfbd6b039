"""A model as the target, sent the request that the owner's app sends."""

from functools import cache

from keepgain.encoding import readings
from keepgain.measures.cases.parts import Context, Question
from keepgain.models import Request, connect, label_schema
from keepgain.store.calls import read_calls
from keepgain.store.files import sha256
from keepgain.study.cases import CaseTable
from keepgain.targets.model import ModelTarget


class PromptTarget(ModelTarget):
    """A model with the editable text as its system message."""

    def __init__(self, context: Context, table: CaseTable) -> None:
        super().__init__(context, connect(context.site, table.model or "", "target"))
        self._prompt = cache(self._prompt_as_sent)

    def _prompt_as_sent(self, commit: str) -> str:
        """A version's prompt. If its encoding is a guess, the run keeps to the one in which it has sent the text."""
        site, state = self.context.site, self.context.state
        path = self.context.texts.only_file
        found = list(readings(site.repo.read(commit, path)))
        if len(found) == 1 or not state.id:
            return found[0].text
        keys = " ".join(call.key for call in read_calls(site.folder.calls(state.id)))
        sent = [each for each in found if sha256(each.text)[:16] in keys]
        origin = readings(site.repo.read(state.origin, path))
        first = [each.encoding for each in origin if sha256(each.text)[:16] in keys]
        return (sent or [each for each in found if each.encoding in first] or found)[0].text

    def request(self, question: Question) -> Request:
        """The key names the text, not the commit or the round. So no resume, and no other experiment on the same
        parent, pays for an answer twice, while the race, the fresh look at a winner and the confirmation share none."""
        case, draw, stage = question.case, question.draw, question.job.stage
        prompt, labels = self._prompt(draw.commit), self.context.labels
        purpose = "best" if draw.side == "best" else "race"
        if stage == "confirm":
            purpose = f"confirm-{draw.side}"
        key = f"{key_stem(purpose, prompt)}/{sha256(case.input)[:16]}/{draw.repeat}"
        schema = label_schema(labels) if labels else None
        return Request(key, stage, prompt, case.input, schema, case=case.id, repetition=draw.repeat)


def key_stem(purpose: str, prompt: str) -> str:
    return f"{purpose}/{sha256(prompt)[:16]}"
