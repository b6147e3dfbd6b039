"""What an app sends beside its messages: the form of the answer, tools and the temperature, in any API's spelling."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from keepgain.errors import InputError
from keepgain.models.base import AnswerForm, Tool
from keepgain.prompts.document import plain_value
from keepgain.prompts.row import Unfilled
from keepgain.study.models import ModelTable

_FORM_KEYS = (
    "response_format",
    "text_format",
    "output_format",
    "output_config",
    "text",
    "format",
    "response_schema",
    "json_schema",
    "schema",
)
_TOOL_KEYS = ("tools", "functions")
_NOT_SENT = (
    "top_p",
    "top_k",
    "stop",
    "stop_sequences",
    "frequency_penalty",
    "presence_penalty",
    "logit_bias",
    "thinking",
    "parallel_tool_calls",
    "response_model",
)
_EFFORTS = ("reasoning", "reasoning_effort")
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Settings:
    form: AnswerForm | None = None
    tools: tuple[Tool, ...] = ()
    tool_choice: str = ""
    temperature: float | None = None


def settings_of(arguments: Mapping[str, Any], where: str, *, schema: Any = None, tools: Any = None) -> Settings:
    """From the arguments of the call that sends the prompt. The study's own `schema` and `tools` win."""
    if schema is not None:
        if not (form := form_of(schema)):
            raise InputError('`schema` names no JSON schema. It needs "type": "object" and "properties" at its root.')
    else:
        form = next(filter(None, (form_of(_needed(arguments, key, "schema", where)) for key in _FORM_KEYS)), None)
    if tools is None:
        tools = next(filter(None, (_needed(arguments, key, "tools", where) for key in _TOOL_KEYS)), [])
    temperature = _known(arguments.get("temperature"))
    return Settings(
        form,
        tools_of(tools),
        _choice(_known(arguments.get("tool_choice", arguments.get("function_call")))) if tools else "",
        temperature if isinstance(temperature, int | float) else None,
    )


def differences(arguments: Mapping[str, Any], table: ModelTable) -> list[str]:
    """The arguments of the app's call that the study does not send as they are."""
    found = [key for key in _NOT_SENT if key in arguments and key not in table.extra]
    found += [key for key in _EFFORTS if key in arguments and not table.effort and key not in table.extra]
    found += [
        key for key in _CAPS if isinstance(value := _known(arguments.get(key)), int) and value < table.max_output_tokens
    ]
    if table.api == "anthropic" and "temperature" in arguments and "temperature" not in table.extra:
        found.append("temperature")
    if model_of(arguments) not in ("", table.name):
        found.append("model")
    said = [key if (value := _known(arguments[key])) is None else f"{key} = {value!r}" for key in found]
    names_no_effort = "model" in arguments and not arguments.keys() & {*_EFFORTS, "output_config", "thinking"}
    return [*said, "the model's default effort"] if table.effort and names_no_effort else said


def model_of(arguments: Mapping[str, Any]) -> str:
    return name if isinstance(name := _known(arguments.get("model")), str) else ""


def form_of(value: Any) -> AnswerForm | None:
    """From a bare schema, or from any API's wrapper around one."""
    if value == "json":  # Ollama's
        return AnswerForm()
    if not isinstance(value, dict):
        return None
    if value.get("type") == "json_object":
        return AnswerForm()
    if "properties" in value or value.get("type") in ("object", "array") or "$ref" in value:
        return AnswerForm(value, strict=_is_strict(value))
    if isinstance(value.get("schema"), dict):
        strict = value.get("strict", None if "name" in value else _is_strict(value["schema"]))
        return AnswerForm(value["schema"], str(value.get("name", "answer")), strict)
    return form_of(value.get("json_schema") or value.get("format"))


def tools_of(value: Any) -> tuple[Tool, ...]:
    listed = value.get("tools", [value]) if isinstance(value, dict) else value
    tools = []
    for each in listed if isinstance(listed, list) else [listed]:
        tool = each.get("function", each) if isinstance(each, dict) else None
        is_function = isinstance(tool, dict) and each.get("type", "function") in ("function", "custom")
        if not (tool and is_function and isinstance(tool.get("name"), str)):
            raise InputError(
                f"{str(each)[:80]} is no function tool with a `name`. For a tool that the provider runs itself, "
                "measure your program: put `command` beside `model`."
            )
        parameters = next((tool[key] for key in ("parameters", "input_schema", "inputSchema") if key in tool), None)
        tools.append(Tool(tool["name"], tool.get("description"), parameters, tool.get("strict")))
    return tuple(tools)


def _is_strict(schema: Any) -> bool:
    """Whether OpenAI's strict mode takes it: every object is closed, and requires all its fields."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    closed = schema.get("additionalProperties") is False
    if schema.get("type") == "object" and not (
        closed and set(schema.get("required", ())) == set(schema.get("properties", ()))
    ):
        return False
    return all(map(_is_strict, schema.values()))


def _choice(value: Any) -> str:
    if isinstance(value, dict):
        value = value.get("name") or value.get("function", {}).get("name") or value.get("type")
    return "required" if value == "any" else value if isinstance(value, str) else ""


def _known(value: Any) -> Any:
    try:
        return plain_value(value)
    except Unfilled:
        return None


def _needed(arguments: Mapping[str, Any], key: str, study_key: str, where: str) -> Any:
    try:
        return plain_value(arguments.get(key))
    except Unfilled as error:
        if key in ("text", "format"):  # common names for other things
            return None
        raise InputError(
            f"{where} passes `{key}` with the prompt, and only running it would tell the value of `{error.name}`. Save "
            f'that value as JSON, and add {study_key} = "{study_key}.json" to [measure]; or measure the program '
            "itself: put `command` beside `model`."
        ) from None
