"""A causal language model on the CPU, run so that each token of a prompt is computed once.

The calls of a batch are laid end to end and go through the network in one pass, since a short call alone spends a
third of its time fetching weights. Attention is the only step that mixes tokens, so it is ours: each call attends to
its own prompt, whose keys and values all calls with that prompt share.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from jinja2 import TemplateError

from keepgain.cases.chat import calls_text, tool_call
from keepgain.errors import InputError
from keepgain.models.reasoning import MARKERS
from keepgain.store.files import Json

_ATTENTION = "keepgain"
# Prompts are computed, and reused after an edit, in whole blocks. Rounding is then the same whatever ran before.
_BLOCK = 64
_CACHE_BYTES = 512 * 2**20
_TOOLS_IN_WORDS = 'To call a tool, reply with only {"name": ..., "arguments": {...}}. The tools are:'
"""For a model whose chat template has no place for tools."""


@dataclass(frozen=True)
class Past:
    """Tokens, and by layer their keys and values: a tensor of [2, heads, tokens, width]."""

    tokens: tuple[int, ...] = ()
    layers: dict[int, Any] = field(default_factory=dict)

    def first(self, count: int) -> "Past":
        layers = {n: layer[:, :, :count] for n, layer in self.layers.items()} if count else {}
        return Past(self.tokens[:count], layers)


@dataclass
class Step:
    """New tokens of one call, after a prompt that it shares and a past of its own."""

    prompt: Past
    own: Past
    tokens: Sequence[int]
    layers: dict[int, Any] = field(default_factory=dict)

    @property
    def start(self) -> int:
        return len(self.prompt.tokens) + len(self.own.tokens)

    @property
    def after(self) -> Past:
        return Past((*self.own.tokens, *self.tokens), self.layers)


class Network:
    def __init__(self, source: str) -> None:
        transformers.utils.logging.disable_progress_bar()
        transformers.AttentionInterface.register(_ATTENTION, _attend)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if not self.tokenizer.chat_template:
            raise InputError(f"{source} has no chat template. Choose an instruction-tuned model.")
        self._model = transformers.AutoModelForCausalLM.from_pretrained(
            source, dtype=torch.float32, attn_implementation=_ATTENTION, trust_remote_code=False, use_safetensors=True
        ).eval()
        config = self._model.config.get_text_config()
        self.context: int = getattr(config, "max_position_embeddings", 2048)
        self.folder = Path(transformers.utils.cached_file(source, "config.json")).parent
        ends = self._model.generation_config.eos_token_id
        self.ends = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        special = {n: token.content for n, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        self._markers = list(special.values())
        self._unspoken = {n for n, marker in special.items() if marker not in MARKERS}
        self.folds_system = False
        """Its chat template has refused a system message."""
        self._prompts: dict[tuple[int, ...], Past] = {}

        sample = Step(Past(), Past(), self.encode("Hello there."))
        self._run([sample], None)
        if len(sample.layers) != config.num_hidden_layers:
            raise InputError(
                f"{source} has layers that the embedded model cannot run. "
                'Serve it with Ollama or llama.cpp, and name it in a [models] table with api = "chat".'
            )

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode([token for token in tokens if token not in self._unspoken]))

    def chat(self, system: str, messages: str | Sequence[Json], tools: Sequence[Json] = ()) -> list[int]:
        """The tokens that lead up to the answer to one user message, or to messages in Chat Completions' form."""
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        knows_tools = "tools" in str(self.tokenizer.chat_template)
        if tools and not knows_tools:
            listed = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
            system = f"{system}\n\n{_TOOLS_IN_WORDS}\n{listed}".lstrip()
        turns = [_for_template(message, knows_tools) for message in messages]
        options: Json = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        options |= {"tools": list(tools)} if tools and knows_tools else {}

        def rendered(turns: list[Json]) -> list[int]:
            harmless = [turn | {"content": self._without_markers(turn["content"])} for turn in turns]
            return self.encode(self.tokenizer.apply_chat_template(harmless, **options))

        try:
            return rendered([{"role": "system", "content": system}, *turns] if system else turns)
        except TemplateError:
            if not system:
                raise
            self.folds_system = True
            return rendered([turns[0] | {"content": f"{system}\n\n{turns[0]['content']}"}, *turns[1:]])

    def _without_markers(self, text: str) -> str:
        """A case that spells out a marker must not end its own turn."""
        for marker in self._markers:
            text = text.replace(marker, f"{marker[0]}\u200b{marker[1:]}")
        return text

    def read(self, tokens: Sequence[int]) -> Past:
        """A prompt's past, built on the longest start that it shares with a recent prompt."""
        key = tuple(tokens)
        past = self._prompts[key] = self._prompts.pop(key) if key in self._prompts else self._build(key)
        while len(self._prompts) > 2 and sum(map(_size, self._prompts.values())) > _CACHE_BYTES:
            del self._prompts[next(iter(self._prompts))]
        return past

    def _build(self, tokens: tuple[int, ...]) -> Past:
        past = Past()
        for known in self._prompts.values():
            count = shared(known.tokens, tokens) // _BLOCK * _BLOCK
            if count > len(past.tokens):
                past = known.first(count)
        for start in range(len(past.tokens), len(tokens), _BLOCK):
            step = Step(Past(), past, tokens[start : start + _BLOCK])
            self._run([step], None)
            past = step.after
        return past

    def scores(self, steps: list[Step]) -> Any:
        """For each step, the scores of the token to follow it."""
        return self._run(steps, torch.tensor([len(step.tokens) for step in steps]).cumsum(0) - 1)

    def _run(self, steps: list[Step], rows: Any) -> Any:
        inputs = {
            "input_ids": torch.tensor([[token for step in steps for token in step.tokens]]),
            "position_ids": torch.tensor([[step.start + n for step in steps for n in range(len(step.tokens))]]),
            "use_cache": False,
            "steps": steps,
        }
        with torch.inference_mode():
            if rows is None:
                return self._model.base_model(**inputs)
            return self._model(**inputs, logits_to_keep=rows).logits[0].numpy()


def _for_template(message: Json, knows_tools: bool) -> Json:
    """Chat templates take a call's arguments as an object. One that knows no tools gets calls and results as text."""
    content = message["content"] or ""
    calls = list(filter(None, map(tool_call, message.get("tool_calls", ()))))
    if calls and knows_tools:
        listed = [{"id": call.id, "type": "function", "function": json.loads(calls_text([call]))} for call in calls]
        return message | {"content": content, "tool_calls": listed}
    if calls:
        return {"role": "assistant", "content": f"{content}\n{calls_text(calls)}".lstrip()}
    return message | {"content": content} | ({"role": "user"} if message["role"] == "tool" and not knows_tools else {})


def shared(one: Sequence[int], other: Sequence[int]) -> int:
    """The length of the common start."""
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _size(past: Past) -> int:
    return sum(layer.nbytes for layer in past.layers.values())


def _attend(module: Any, query: Any, key: Any, value: Any, _mask: Any, **options: Any) -> tuple[Any, None]:
    """Attention as transformers calls it, over steps that are laid end to end."""
    steps: list[Step] = options.get("steps", [])
    if not steps or options.get("s_aux") is not None:
        return query.transpose(1, 2), None
    lengths, layer = [len(step.tokens) for step in steps], module.layer_idx
    queries = (query[0] * (options.get("scaling") or query.shape[-1] ** -0.5)).split(lengths, 1)
    mixed = []
    for step, asked, new in zip(steps, queries, torch.cat([key, value]).split(lengths, 2), strict=True):
        own = step.layers[layer] = torch.cat([step.own.layers[layer], new], 2) if step.own.tokens else new
        parts = [step.prompt.layers[layer], own] if step.prompt.tokens else [own]
        mixed.append(_mix(asked, parts, options.get("sliding_window"), options.get("softcap")))
    return torch.cat(mixed)[None], None


def _mix(query: Any, parts: list[Any], window: int | None, cap: float | None) -> Any:
    """Causal attention of the last tokens over a past that comes in parts, which are never copied."""
    heads, count, width = query.shape
    grouped = query.reshape(parts[0].shape[1], -1, width)
    weights = torch.cat([grouped @ part[0].mT for part in parts], -1)
    if cap:
        weights = weights.div_(cap).tanh_().mul_(cap)
    total = weights.shape[-1]
    by_token = weights.view(heads, count, total)
    by_token[..., -count:] += torch.full((count, count), -torch.inf).triu_(1)
    if window and total > window:
        by_token += torch.full((count, total), -torch.inf).tril_(total - count - window)
    shares = weights.softmax(-1).split([part.shape[2] for part in parts], -1)
    result = shares[-1] @ parts[-1][1]
    if len(parts) > 1:
        result.baddbmm_(shares[0], parts[0][1])
    return result.view(heads, count, -1).transpose(0, 1)
