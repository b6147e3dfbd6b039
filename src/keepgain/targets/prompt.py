"""A model as the target, sent the request that the owner's app sends."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from keepgain.cases.case import Case, Turn
from keepgain.encoding import readings
from keepgain.errors import InputError
from keepgain.measures.base import Job, Survey
from keepgain.measures.cases.parts import Context, Question
from keepgain.measures.cases.texts import Texts
from keepgain.models import Request, connect, label_schema
from keepgain.models.adaptations import Adaptations
from keepgain.prompts.document import Invalid, plain_value
from keepgain.prompts.editable import locate, split_address
from keepgain.prompts.files import reader_of
from keepgain.prompts.request import Conversation
from keepgain.prompts.row import Unfilled
from keepgain.prompts.template import REPLACE
from keepgain.store.calls import read_calls
from keepgain.store.files import canonical, sha256
from keepgain.store.records import Draw
from keepgain.store.state import RunState
from keepgain.store.terms import Record
from keepgain.study.cases import CaseTable
from keepgain.targets.call_settings import Settings, differences, settings_of
from keepgain.targets.model import ModelTarget
from keepgain.wording import plural, some
from keepgain.workspace.site import Site

LABELS = "labels"
"""As `schema`: keepgain's own schema of one label."""
REQUEST_VERSION = 2


@dataclass(frozen=True)
class RequestTerms(Record):
    request_version: int = 1
    """In version 1, the whole file is the system message and the input the user message, with nothing filled in."""


class AppRequest:
    """The request of a study, for any version and case. It needs no model."""

    def __init__(self, site: Site, table: CaseTable, texts: Texts, sample: Case) -> None:
        self._site, self._table, self._texts, self._sample = site, table, texts, sample

    @cached_property
    def conversation(self) -> Conversation:
        return Conversation(self._texts.prompts, self._texts.documents(self._texts.baseline), self._sample)

    @cached_property
    def settings(self) -> Settings:
        table, arguments = self._table, self.conversation.call.arguments
        schema = None if table.answer_schema == LABELS else self._value("schema", table.answer_schema)
        found = settings_of(
            arguments, self._texts.prompts.paths[0], schema=schema, tools=self._value("tools", table.tools)
        )
        return replace(found, form=None) if table.answer_schema == LABELS else found

    @cached_property
    def is_bare_file(self) -> bool:
        """Whether the study is of a text file alone, with no `prompt` key and nothing to fill."""
        prompts = self._texts.prompts
        name, address = next(iter(prompts.editable.items()))
        if self._table.prompt or address.keys or prompts.template(name).syntax is not REPLACE:
            return False
        return not self.conversation.filled_columns()

    def asks_for_label(self, state: RunState) -> bool:
        """Whether keepgain's own schema goes with a label task: it does where nothing shows what the app sends."""
        if is_whole_file(state) or self._table.answer_schema == LABELS:
            return True
        return self.is_bare_file and not (self._table.answer_schema or self._table.tools or self._table.extract)

    def turns(self, commit: str, case: Case) -> list[Turn]:
        return self.conversation.turns(self._texts.documents(commit), case)

    def describe(self, labelled: bool) -> str:
        """For the plan: what is sent."""
        settings, parts = self.settings, [self.conversation.describe()]
        if labelled and self.asks_for_label(RunState()):
            parts.append('keepgain adds a schema of its own, for {"label": …}')
            if not self._table.answer_schema:
                parts[-1] += f' (if your app sends none, add prompt = "{self._texts.only_file}" to [measure])'
        elif settings.form:
            parts.append("with your JSON schema" if settings.form.schema else "with a request for JSON")
        elif not settings.tools:
            parts.append("no schema")
        if settings.tools:
            names = some([tool.name for tool in settings.tools])
            parts.append(f"with {plural(len(settings.tools), 'tool')} ({names}), and the call is the answer")
        return "; ".join(parts)

    def fingerprint(self) -> str:
        """Of the files that `schema` and `tools` name."""
        return sha256(repr(self.settings))

    def _value(self, key: str, address: str | None) -> Any:
        if not address:
            return None
        path, wanted = split_address(address)
        read, site = reader_of(path), self._site
        if not read or not (path in site.files or (site.base / path).is_file()):
            raise InputError(f"`{key}` names {path}, which is no JSON, YAML, TOML or Python file in {site.base}.")
        try:
            data = site.repo.read(self._texts.baseline, path) if path in site.files else (site.base / path).read_bytes()
            document = read(data)
            return plain_value(document.values[locate(document, path, wanted) if wanted else ()])
        except Invalid as error:
            raise InputError(f"`{key}` names {path}, which does not parse: {error}.") from None
        except KeyError:
            raise InputError(
                f"`{key}` names {address}, and that file has no such value. Write {path}:<name>."
            ) from None
        except Unfilled as error:
            raise InputError(
                f"`{key}` names {address}, and only running it would tell the value of `{error.name}`. Save it as "
                "JSON, and name that file."
            ) from None


class PromptTarget(ModelTarget):
    def __init__(self, context: Context, table: CaseTable) -> None:
        super().__init__(context, connect(context.site, table.model or "", "target"))
        self._app = AppRequest(context.site, table, context.texts, context.cases[0])
        self._file = cache(self._file_as_sent)

    def request(self, question: Question) -> Request:
        """The key names the text, not the commit or the round. So no resume, and no other experiment on the same
        parent, pays for an answer twice, while the race, the fresh look at a winner and the confirmation share none."""
        case, draw, stage = question.case, question.draw, question.job.stage
        state, labels, app = self.context.state, self.context.labels, self._app
        purpose = "best" if draw.side == "best" else "race"
        if stage == "confirm":
            purpose = f"confirm-{draw.side}"
        key = f"{self.key_stem(purpose, draw.commit)}/{sha256(case.input)[:16]}/{draw.repeat}"
        schema = label_schema(labels) if labels and app.asks_for_label(state) else None
        request = Request(key, stage, "", "", schema, case=case.id, repetition=draw.repeat)
        if is_whole_file(state):
            return replace(request, system=self._file(draw.commit), user=case.input)
        turns = app.turns(draw.commit, case)
        if app.is_bare_file:
            turns[0] = Turn("system", self._file(draw.commit))
        return replace(request.with_turns(turns), **vars(app.settings))

    def key_stem(self, purpose: str, commit: str) -> str:
        if is_whole_file(self.context.state) or self._app.is_bare_file:
            return f"{purpose}/{sha256(self._file(commit))[:16]}"
        return f"{purpose}/{sha256(canonical(self.context.texts.as_written(commit)))[:16]}"

    def survey(self, shown: Case, room: int) -> Survey:
        context, app, table = self.context, self._app, self.model.table
        if table.api == "agent" and app.settings.tools:
            raise InputError("An agent program takes no tools as a model. Name a model of an API, or a local one.")
        warnings = [*filter(None, [self.model.problem()]), *app.conversation.warnings]
        if other := differences(app.conversation.call.arguments, table):
            warnings.append(
                f"Your app's call has {some(other)}, and the study does not. To measure what it sends, set the same "
                "in the [models] table: `name`, `max_output_tokens`, `effort` or `extra`."
            )
        request = self.request(
            Question(shown, Draw("best", context.state.baseline, case=shown.id), Job("best", "", []))
        )
        self.model.provider.adaptations = Adaptations()  # a run begins with none
        self.model.provider.warm_up([request, request])  # as for any prompt that many cases share
        row = ("Request", app.describe(bool(context.labels)))
        return Survey(
            RequestTerms(REQUEST_VERSION).stored(), [row], warnings=warnings, request=self.model.body(request)
        )

    def _file_as_sent(self, commit: str) -> str:
        """A version's file. If its encoding is a guess, the run keeps to the one in which it has sent the text."""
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


def is_whole_file(state: RunState) -> bool:
    """Whether a run began under version 1, whose requests it must keep to."""
    return bool(state.id) and state.read(RequestTerms).request_version < REQUEST_VERSION
