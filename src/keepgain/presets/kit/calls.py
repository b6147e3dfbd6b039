"""The kit's two requests, in the form that its receipts have always had."""

import json
from collections.abc import Iterable
from contextlib import suppress

from keepgain.models import Answer, Model, Request, label_schema, object_schema
from keepgain.models.base import Reply
from keepgain.models.http.openai import Responses
from keepgain.presets.kit.folder import Kit, KitCase
from keepgain.store.calls import kit_key
from keepgain.store.files import Json, canonical, sha256
from keepgain.study.kit import MODEL
from keepgain.study.models import ModelTable
from keepgain.workspace.site import Site

GENERATE = "generate"
_GENERATOR = (
    "You are given the baseline instruction of a classifier, its labels, and the answers that it gave on development "
    "cases. Write one revised instruction, as `skill`, under which more such cases get their expected label. The task "
    "and the labels must stay as they are. Rely on nothing but these observations, and claim no result."
)


class _KitResponses(Responses):
    def __init__(self, table: ModelTable, kit: Kit) -> None:
        super().__init__(table)
        self.kit = kit

    def subject(self, request: Request) -> str:
        """The request's hash, by which the stand-alone kit's receipts are recognised too."""
        return sha256(canonical({"model": self.table.name} | self.fields(request)))

    def fields(self, request: Request) -> Json:
        form = {"type": "json_schema", "name": "experiment_result", "strict": True, "schema": request.schema}
        return {
            "store": False,
            "tools": [],
            "tool_choice": "none",
            "max_output_tokens": request.max_output_tokens,
            "input": [{"role": "developer", "content": request.system}, {"role": "user", "content": request.user}],
            "text": {"format": form},
        }

    def content(self, request: Request, payload: Json) -> Reply:
        reply = super().content(request, payload)
        fault = None if payload.get("id") else "the reply has no id"
        # What is no object with this one field fails the schema's own check.
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            fault = fault or self._fault(json.loads(reply.text))
        return Reply("unusable", reply.text, fault) if fault and reply.kind == "answer" else reply

    def _fault(self, answer: Json) -> str | None:
        if "label" in answer:
            return None if answer["label"] in self.kit.config.labels else "off-schema: it is not one of the labels"
        skill = answer["skill"]
        if not skill.strip() or len(skill) > self.kit.config.max_input_chars:
            return "the generated instruction is empty, or longer than `maxInputChars`"
        if any("\ud800" <= character <= "\udfff" for character in skill):
            return "the generated instruction is not valid text"
        return "the generated instruction equals the baseline" if skill == self.kit.baseline else None


def kit_model(site: Site, kit: Kit, role: str) -> Model:
    return Model(_KitResponses(site.study.models[MODEL], kit), role, lambda: site.receipts)


def labelling(kit: Kit, side: str, skill: str, case: KitCase, repetition: int) -> Request:
    stage = f"{side}-{case.split}"
    key, schema = kit_key(stage, case.id, repetition), label_schema(kit.config.labels)
    return Request(key, stage, skill, case.input, schema, case=case.id, repetition=repetition, required=True)


def generating(kit: Kit, observed: Iterable[tuple[KitCase, int, str]]) -> Request:
    """From each development answer: its case, repetition and label."""
    shown = {"id", "input", "input_sha256", "source_id", "source_revision", "expected"}
    rows = [
        case.model_dump(include=shown) | {"observed": label, "repetition": repetition}
        for case, repetition, label in observed
    ]
    context = canonical({"baseline": kit.baseline, "labels": kit.config.labels, "developmentObservations": rows})
    schema = object_schema(skill={"type": "string"})
    return Request(GENERATE, GENERATE, _GENERATOR, context, schema, loose=True, required=True)


def provider_record(answer: Answer) -> Json:
    return {"responseId": answer.response_id, "model": answer.model, "usage": answer.usage, "status": "completed"}
