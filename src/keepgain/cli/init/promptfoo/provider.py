"""One of promptfoo's providers as a `[models]` table."""

import re
from dataclasses import dataclass, field
from typing import Any

from keepgain.cli.init.promptfoo.config import DATA, FILE, Config, NotCarried, listed, mapping
from keepgain.store.files import Json
from keepgain.study.models import url_problem

_CHAT_SERVERS = {
    "ollama": ("http://localhost:11434/v1", ""),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "togetherai": ("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
    "cerebras": ("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "fireworks": ("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com/v1beta/openai", "GOOGLE_API_KEY"),
}
"""Those that speak Chat Completions: the address, and the variable that holds the key."""
_NO_CHAT = re.compile(
    r"(?:embeddings?|completion|image|assistant|realtime|moderation|live|video|agents?|codex\S*)(?::|$)"
)
_REASONS = re.compile(r"o\d|gpt-[5-9]|codex")
_RENAMED = {
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict"), "max_output_tokens"),
    "reasoning_effort": "effort",
    "apiBaseUrl": "base_url",
    "apiKeyEnvar": "api_key_env",
    "temperature": "temperature",
}
_EXTRA = ("top_p", "top_k", "seed", "stop", "stop_sequences", "presence_penalty", "frequency_penalty")


@dataclass
class ImportedModel:
    short_form: str
    keys: Json
    """Of its table, other than the name."""
    tools: list[Any] = field(default_factory=list)
    schema: Json | None = None


def first_model(config: Config) -> ImportedModel | None:
    """The first provider that keepgain can call. The others are named as left out."""
    found = None
    for entry in listed(config.keys.get("providers", config.keys.get("targets"))):
        try:
            if found:
                raise NotCarried(f"{_parts(config, entry)[0]}: a study has one model")
            found = imported_model(config, entry)
        except NotCarried as why:
            config.left_out[f"the provider {why}"] += 1
    return found


def imported_model(config: Config, entry: Any) -> ImportedModel:
    name, settings = _parts(config, entry)
    vendor, _, rest = name.partition(":")
    model = re.sub(r"^(?:chat|messages|responses):", "", rest) or str(settings.pop("model", ""))
    if vendor not in ("openai", "anthropic", *_CHAT_SERVERS) or not model or _NO_CHAT.match(model) or "{{" in model:
        raise NotCarried(f"{name}, which is no chat model that keepgain can call")
    keys: Json = {"api": "responses" if rest.startswith("responses:") else "chat"}
    if vendor == "anthropic":
        keys["api"] = "anthropic"
    elif vendor in _CHAT_SERVERS:
        keys["base_url"], keys["api_key_env"] = _CHAT_SERVERS[vendor]
    elif not _REASONS.match(model):
        keys["temperature"] = 0  # promptfoo's default
    imported = ImportedModel(f"{'anthropic' if vendor == 'anthropic' else 'openai'}:{model}", keys)
    for key, value in settings.items():
        try:
            _take(imported, key, config.loaded(value))
        except NotCarried as why:
            config.left_out[f"`{key}` of the provider {name}{f': {why}' if str(why) else ''}"] += 1
    return imported


def _parts(config: Config, entry: Any) -> tuple[str, Json]:
    """A provider's id and its settings."""
    if isinstance(entry, str) and entry.startswith(FILE) and entry.endswith(DATA):
        entry = next(iter(listed(config.loaded(entry))), "")
    if not isinstance(entry, dict):
        return str(entry), {}
    if "id" not in entry and len(entry) == 1:  # the id as a key
        entry = next(mapping(value) | {"id": name} for name, value in entry.items())
    name = str(entry.get("id"))
    if "transform" in entry:
        config.left_out[f"`transform` of the provider {name}, which is code"] += 1
    return name, dict(mapping(entry.get("config")))


def _take(model: ImportedModel, key: str, value: Any) -> None:
    if key == "apiKey" and (variable := re.fullmatch(r"\{\{\s*env\.(\w+)\s*\}\}", str(value))):
        model.keys["api_key_env"] = variable[1]
    elif key == "apiKey":
        raise NotCarried("a key is never copied; name its variable as `api_key_env`")
    elif key == "temperature" and model.keys["api"] == "anthropic":
        raise NotCarried("none is sent to Anthropic's API")
    elif key == "apiHost":
        _take(model, "apiBaseUrl", f"https://{value}/v1")
    elif key == "apiBaseUrl" and url_problem(str(value)):
        raise NotCarried("write the address as `base_url`")
    elif key in _RENAMED and isinstance(value, str | int | float) and "{{" not in str(value):
        model.keys[_RENAMED[key]] = value
    elif key == "reasoning" and mapping(value).keys() == {"effort"}:
        model.keys["effort"] = value["effort"]
    elif key in _EXTRA and not isinstance(value, dict | None):
        model.keys.setdefault("extra", {})[key] = value
    elif key in ("tools", "functions") and all(map(_is_function, listed(value))):
        model.tools = listed(value)
    elif key in ("response_format", "output_format") and isinstance(value, dict):
        model.schema = value
    elif (key, value) != ("tool_choice", "auto"):
        raise NotCarried


def _is_function(tool: Any) -> bool:
    """A tool that the vendor runs, such as a web search, is none."""
    return isinstance(tool, dict) and tool.get("type", "function") == "function"
