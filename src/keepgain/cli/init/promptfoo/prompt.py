"""The first of promptfoo's prompts that keepgain can edit."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import jinja2.nodes
import yaml

from keepgain.cases.chat import turns_in
from keepgain.cli.init.promptfoo.config import CODE, DATA, FILE, Config, NotCarried, listed, mapping
from keepgain.wording import clip

_SUFFIXES = (".txt", ".md", ".j2", ".jsonl", ".csv", *DATA, *CODE)
_DUMPED = re.compile(r"(:\s*)\{\{\s*([\w.]+)\s*\|\s*dump\s*\}\}")
_BETWEEN = re.compile(r"(?m)^---[^\S\n]*$")


@dataclass(frozen=True)
class ImportedPrompt:
    text: str
    """A template, or a list of chat messages as JSON."""
    is_chat: bool
    variables: list[str]
    file: Path | None = None
    """The file that holds it, if it can be edited there."""
    key: str = ""
    """Where, if it is not the whole file."""


def first_prompt(config: Config) -> ImportedPrompt | None:
    """The others are named as left out."""
    entries, found = config.keys.get("prompts"), None
    entries = list(entries) if isinstance(entries, dict) and not entries.keys() & {"id", "raw"} else entries
    for at, entry in enumerate(listed(entries)):
        key = f"prompts[{at}]" if isinstance(config.keys.get("prompts"), list) and isinstance(entry, str) else ""
        try:
            for text, file, place in _texts(config, entry, key):
                if found:
                    config.left_out[f"the prompt {_name(text, file, place)}: a study starts from one"] += 1
                else:
                    found = _imported(text, file, place)
        except NotCarried as why:
            config.left_out[f"the prompt {why}"] += 1
    return found


def _texts(config: Config, entry: Any, key: str) -> list[tuple[str, Path | None, str]]:
    """The prompts of one entry: the text of each, and the file and key at which it can be edited."""
    if isinstance(entry, dict):
        for setting in mapping(entry.get("config")):
            config.left_out[f"`{setting}` in a prompt's `config`"] += 1
        entry = entry.get("raw", entry.get("id", ""))
    if not isinstance(entry, str):
        return [(json.dumps(entry, ensure_ascii=False, indent=2), None, "")]
    if not _is_reference(entry):
        return [(entry, config.path if key else None, key)]
    found: list[tuple[str, Path | None, str]] = []
    for path in config.paths(entry):
        if path.suffix.lower() == ".csv":
            raise NotCarried(f"{path.name}, a table of prompts; save one as a text file")
        text = config.text(path)
        parts = (
            text.splitlines()
            if path.suffix.lower() == ".jsonl"
            else _BETWEEN.split(text)
            if path.suffix.lower() == ".txt"
            else [text]
        )
        parts = [part.strip() for part in parts if part.strip()]
        found += [(part, path if len(parts) == 1 and path.suffix.lower() != ".jsonl" else None, "") for part in parts]
    return found


def _is_reference(entry: str) -> bool:
    if re.match(r"[a-z]+://\S+$|exec:", entry) or entry.startswith(FILE):
        return True
    return not re.search(r"\s|\{\{", entry) and entry.partition(":")[0].endswith(_SUFFIXES)


def _imported(text: str, file: Path | None, key: str) -> ImportedPrompt:
    name, is_data = _name(text, file, key), bool(file and not key and file.suffix.lower() in DATA)
    is_chat = is_data or bool(re.match(r"\s*(?:\[\s*\{|- role:)", text))
    if is_chat and _DUMPED.search(text):  # with quotes around the placeholder it is JSON, and gives the same messages
        text, is_data = _DUMPED.sub(r'\1"{{\2}}"', text), False
    messages = _messages(text, name) if is_chat else None
    templates = _strings(messages) if messages else [text]
    variables = [variable for template in templates for variable in _variables(template, name)]
    if "_conversation" in variables:
        raise NotCarried(f"{name}, which needs the answers to earlier tests")
    if messages and all(re.fullmatch(r"\s*\{\{[^{}]*\}\}\s*", str(each.get("content"))) for each in messages):
        raise NotCarried(f"{name}, whose messages are variables alone, with no text to improve")
    if messages:
        text = json.dumps(messages, ensure_ascii=False, indent=2)
    if messages and not is_data:  # as a string, or in a text file, it would be sent as text
        file, key = None, ""
    return ImportedPrompt(text, bool(messages), list(dict.fromkeys(variables)), file, key)


def _messages(text: str, name: str) -> Any:
    try:
        messages = json.loads(text) if text.startswith("[") else yaml.safe_load(text)
    except (ValueError, yaml.YAMLError, RecursionError):
        raise NotCarried(f"{name}, which is a list of messages only once it is filled") from None
    try:
        if turns_in(json.dumps(messages, default=str)):
            return messages
    except ValueError:
        raise NotCarried(f"{name}, which has an image or a sound, and only text is sent") from None
    raise NotCarried(f"{name}, which is no list of chat messages")


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in _strings(each)]
    return [value] if isinstance(value, str) else []


def _variables(template: str, name: str) -> list[str]:
    try:
        tree = jinja2.Environment().parse(template)
    except jinja2.TemplateSyntaxError as error:
        raise NotCarried(f"{name}, whose template does not parse: {error.message}") from None
    return [node.name for node in tree.find_all(jinja2.nodes.Name) if node.ctx == "load"]


def _name(text: str, file: Path | None, key: str) -> str:
    return file.name if file and not key else repr(clip(" ".join(text.split()), 50))
