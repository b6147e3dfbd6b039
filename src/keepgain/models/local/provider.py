"""The embedded model: a Hugging Face model that runs in this process, on the CPU, with no key."""

import json
import sys
import threading
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from keepgain.cases.case import ToolCall
from keepgain.cases.chat import calls_text, tool_call
from keepgain.errors import InputError
from keepgain.models import turns
from keepgain.models.base import Provider, Reply, Request
from keepgain.models.schema import json_spans
from keepgain.store.files import Json, sha256
from keepgain.study.models import ModelTable
from keepgain.study.place import expand_home

if TYPE_CHECKING:
    from keepgain.models.local.network import Network
    from keepgain.workspace.site import Site

# A network keeps its recent prompts, and one pass already uses every core.
_ONE_AT_A_TIME = threading.Lock()


def missing_extra() -> str | None:
    if absent := [name for name in ("torch", "transformers") if find_spec(name) is None]:
        return (
            f"The embedded model needs {' and '.join(absent)}, from the `local` extra. In keepgain's folder, run "
            "`pip install '.[local]'`; or serve a model with Ollama, and name it in a table with api = \"chat\"."
        )
    return None


class LocalProvider(Provider):
    free = True
    batch = 16

    def __init__(self, site: "Site", table: ModelTable) -> None:
        super().__init__(table)
        self.concurrency = 1
        self._folder = site.base / expand_home(table.name)

    def problem(self) -> str | None:
        if self._folder.is_dir() and not (self._folder / "config.json").is_file():
            return f"{self._folder} has no config.json. Name a folder that holds a model in the Hugging Face layout."
        if self.table.name.lower().endswith(".gguf"):
            return f'{self.table.name} is a GGUF file. Serve it with llama-server or Ollama, and use api = "chat".'
        if not self._folder.is_dir() and (self.table.name[0] in "./~" or self.table.name.count("/") > 1):
            return f"There is no folder {self._folder}. Name a model's folder, or a hub id such as owner/model."
        return missing_extra()

    def body(self, request: Request) -> Json:
        return {
            "model": self.table.name,
            "system": request.system,
            "user": request.user,
            "schema": request.schema or (request.form and request.form.schema),
            "seed": int(sha256(request.key.encode())[:8], 16) if request.seed is None else request.seed,
            "temperature": request.temperature,
            "max_output_tokens": request.max_output_tokens,
        } | _conversation(request)

    def worst_usd(self, request: Request) -> float:
        return 0.0

    def send(self, body: Json) -> Json:
        return self.send_batch([body])[0]

    def send_batch(self, bodies: Sequence[Json]) -> list[Json]:
        from keepgain.models.local.answers import answer

        with _ONE_AT_A_TIME:
            try:
                network, model = _load(self._folder if self._folder.is_dir() else self.table.name)
            except InputError as error:
                return [{"payload": {"error": str(error)}} for _ in bodies]
            results = answer(network, bodies)
            if network.folds_system:
                self.adaptations.add("system")
            return [{"payload": result | {"model": model}} for result in results]

    def read(self, request: Request, response: Json) -> Reply:
        payload = response["payload"]
        if "error" in payload:
            return Reply("stop", reason=payload["error"], usd=0.0)
        if "refusal" in payload:
            return Reply("rejected", reason=payload["refusal"], usd=0.0, cause=payload.get("cause", "other"))
        cut = payload["finish"] == "length"
        calls = _calls_in(payload["text"], request) if request.tools and not cut else []
        return Reply(
            "unusable" if cut else "answer",
            text=calls_text(calls) if calls else payload["text"],
            reason=f"cut off after {payload['usage']['output_tokens']} tokens" if cut else "",
            usd=0.0,
            model=payload["model"],
            usage=payload["usage"],
            cause="cut_off" if cut else None,
        )


def _conversation(request: Request) -> Json:
    """The fields that a request of one user message does without."""
    fields: Json = {"messages": turns.chat_messages(request), "user": None} if request.turns else {}
    if request.form and not request.form.schema:
        fields["any_object"] = True
    if request.tools:
        fields |= {"tools": turns.chat_tools(request)["tools"], "tool_choice": request.tool_choice or "auto"}
    return fields


def _calls_in(text: str, request: Request) -> list[ToolCall]:
    """Models differ in the tags around a call, and nearly all write it as JSON with the tool's name."""
    names = {tool.name for tool in request.tools}
    calls = (tool_call(json.loads(text[start:end], strict=False)) for start, end in json_spans(text))
    return [call for call in calls if call and call.name in names]


@lru_cache(maxsize=2)
def _load(source: Path | str) -> tuple["Network", str]:
    """The network, and a name that changes if its weights do."""
    from keepgain.models.local.network import Network

    if not isinstance(source, Path):
        print(f"Loading {source}; the first time, this downloads it.", file=sys.stderr)
    try:
        network = Network(str(source))
    except InputError:
        raise
    except Exception as error:
        # The hub's client, the tokenizers and safetensors each raise kinds of their own.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise InputError(
            f"{source} does not load: {cause}. Check the name and the connection; "
            "it must be a chat model with safetensors weights."
        ) from None
    # The hub's cache names each folder by its commit.
    name = f"{source.name}@{_fingerprint(source)}" if isinstance(source, Path) else f"{source}@{network.folder.name}"
    return network, name


def _fingerprint(folder: Path) -> str:
    """Of the end of each weight file, which any training changes; hashing gigabytes would double the load time."""
    ends = b""
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 2**20))
            ends += file.read()
    return sha256(ends)[:40]
