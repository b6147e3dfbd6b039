"""Finds the strings of a file that may be prompts."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from keepgain.errors import InputError
from keepgain.prompts.document import Invalid, Keys, String, keys_text, strings_in
from keepgain.prompts.files import reader_of
from keepgain.prompts.messages import calls_of
from keepgain.wording import clip, first_few

_PROMPT_NAME = re.compile(r"prompt|system|instruct|template|persona|preamble|backstory", re.IGNORECASE)
_OTHER_NAME = re.compile(r"(?i)(^|_)(help|description|doc|usage|epilog|error|detail|license|sample|pattern)(_|$)")
_OPENING = re.compile(
    r"(?im)^\W*(you are|you're|you will|your (task|job|role|goal)|act as|given (a|an|the)|based on|please|answer|reply"
    r"|respond|classify|summari[sz]e|extract|translate|write|rewrite|generate|analy[sz]e|read|decide|determine)\b"
)
_CODE = re.compile(r"(?is)\s*(select\b.*\bfrom\b|insert into|create table|<!doctype|<html|<style|<div|https?://\S+$)")
_WORD = re.compile(r"[\u0e01-\u0e5b\u3041-\u30ff\u3400-\u9fff]|[^\W\d_]+")
_SOURCE_FILE = re.compile(r"(?i)\.(py|ipynb|[cm]?[jt]sx?|go|rs|rb|php|java|kt|scala|swift|cs|c|cc|cpp|dart|exs?|lua)$")
SENT, NAMED, WORDED = 3, 2, 1


@dataclass(frozen=True)
class Found:
    address: str
    """As `prompt` takes it."""
    line: int
    text: str
    evidence: int
    """`SENT`: a request holds it. `NAMED`: its name suggests a prompt. `WORDED`: only its words do."""
    call: int | None = None
    """Which of the file's requests holds it."""


def candidates(path: str, data: bytes) -> list[Found]:
    """The likeliest first. None for a text file, which is a prompt as a whole."""
    if not (read := reader_of(path)):
        return []
    try:
        document = read(data)
    except Invalid as error:
        raise InputError(f"{path} does not parse: {error}. Mend it, so that its prompt can be found.") from None
    document.guess_templates(None)
    sent: dict[String, int] = {}
    for number, call in enumerate(calls_of(document)):
        for message in call.messages:
            if message.role in ("system", "user"):
                sent = dict.fromkeys(strings_in(message.content), number) | sent
    found = [
        Found(f"{path}:{keys_text(keys)}", document.line(string), string.text, evidence, sent.get(string))
        for keys, string in document.strings.items()
        if (evidence := _evidence(keys, string, string in sent))
    ]
    return sorted(found, key=lambda each: (-each.evidence, each.line))


def clear_choice(found: list[Found], *, every: bool = False) -> list[Found]:
    """The prompts of the file's one request, or its one likeliest string. Empty if the owner must choose.

    With `every`, the prompts of all its requests.
    """
    strong = [each for each in found if each.evidence >= NAMED] or found
    sent = [each for each in strong if each.evidence == SENT]
    pair = [[each for each in strong if role in each.address.rpartition(":")[2].lower()] for role in ("system", "user")]
    if len(strong) == 2 and not sent and all(len(named) == 1 for named in pair) and pair[0] != pair[1]:
        return [*pair[0], *pair[1]]
    if len(strong) == 1 or (len(sent) == len(strong) and len({each.call for each in sent}) == 1):
        return strong
    return (
        sorted(sent or [each for each in strong if each.evidence == NAMED], key=lambda each: each.line) if every else []
    )


def is_source_file(path: str) -> bool:
    """Whether this names a whole file of code. A string in one, as `app.py:SYSTEM`, is none."""
    return ":" not in path and bool(_SOURCE_FILE.search(path))


def refuse_other_language(path: str) -> None:
    """Refuse to send a source file whose strings keepgain cannot read."""
    if is_source_file(path) and not reader_of(path):
        raise InputError(
            f"{path} is code, and keepgain finds a prompt only in Python, YAML, JSON or TOML. Move the prompt to a "
            "text file that your app reads, or measure the program itself: name its `command` beside `model`."
        )


def refuse_whole_file(path: str, files: Callable[[str], bytes], *, is_named: bool = False) -> None:
    """Refuse to treat code, or data that holds a prompt, as one text. Data that `prompt` names whole is taken so."""
    if not is_named:
        refuse_other_language(path)
    is_code = path.lower().endswith(".py")
    try:
        found = candidates(path, files(path))
    except InputError:
        if is_code:
            raise
        return
    if is_code or (not is_named and any(each.evidence >= NAMED for each in found)):
        example = (clear_choice(found) or found)[0].address if found else f"{path}:SYSTEM"
        whole = "" if is_code else f' If your app sends the whole file as it stands, write prompt = "{path}".'
        raise InputError(
            f'The prompt is a string in {path}, and not the whole file. Name it in [measure]: prompt = "{example}".'
            + whole
            + (f" These may be prompts:{listing(found)}" if len(found) > 1 else "")
        )


def listing(found: list[Found]) -> str:
    width = max(len(each.address) for each in found[:20])
    lines = [f"{each.address:{width}}  line {each.line}: {clip(' '.join(each.text.split()), 60)}" for each in found]
    return "".join(f"\n  {line}" for line in first_few(lines, 20))


def words_in(string: String) -> int:
    return len(_WORD.findall(" ".join(string.template.fixed_parts(string.text))))


def _evidence(keys: Keys, string: String, is_sent: bool) -> int:
    words, text = words_in(string), string.text
    if words < 3 or (text.isascii() and " " not in text.strip()) or _CODE.match(text):
        return 0
    if is_sent:
        return SENT
    names = [key for key in keys if not re.fullmatch(r"\d+|part\d+|return(#\d+)?|content|text", key)]
    if names and _OTHER_NAME.search(names[-1]) and "prompt" not in names[-1].lower():
        return 0
    if any(_PROMPT_NAME.search(name) for name in names[-2:]):
        return NAMED
    return WORDED if (words >= 6 and _OPENING.search(text)) or words >= 30 else 0
