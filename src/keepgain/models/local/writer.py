"""How the embedded model writes one answer: free text, or JSON that cannot leave its schema.

What the schema dictates is written without asking the model, so a label whose first token tells it from the others
costs one pass. Writing is a generator, which lets many answers share each pass: it yields the answer's tokens so far,
and is sent the scores of the next.
"""

import json
import re
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol, TypeVar

import numpy as np

from keepgain.models.schema import json_spans
from keepgain.store.files import Json, at

_T = TypeVar("_T")
Writing = Generator[list[int], Any, _T]

_DIGITS = list("0123456789")
_INTEGER_BEGUN = re.compile(r" ?-?(0|[1-9][0-9]{0,17})?")
_NUMBER_BEGUN = re.compile(r" ?-?((0|[1-9][0-9]{0,17})(\.[0-9]{0,17})?)?")
_FEW_VALUES: dict[str, list[object]] = {"boolean": [True, False], "null": [None]}
_CLOSED_STRING = re.compile(r'((?:[^"\\]|\\.)*)"', re.DOTALL)
_STRAY_BACKSLASH = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\')


class Vocabulary(Protocol):
    ends: set[int]

    def encode(self, text: str) -> list[int]: ...

    def decode(self, tokens: Sequence[int]) -> str: ...


class CutOff(Exception):
    pass


class UnknownSchema(Exception):
    pass


class Writer:
    def __init__(self, vocabulary: Vocabulary, limit: int, temperature: float = 0.0, seed: int = 0) -> None:
        self.text = ""
        self._vocabulary, self._limit, self._temperature = vocabulary, limit, temperature
        self._encode = lru_cache(maxsize=256)(vocabulary.encode)
        self._random = np.random.default_rng(abs(seed))

    def write(self, schema: Json | None) -> Writing[None]:
        if schema:
            yield from self._value(_inlined(schema, schema), "")
        else:
            self.text = yield from self._free(lambda _: False)

    def write_object(self) -> Writing[None]:
        """Free text that begins as a JSON object, and ends when that does."""
        self.text = '{"'
        self.text += yield from self._free(lambda text: any(start == 0 for start, _ in json_spans('{"' + text)))

    def write_call(self, tools: Mapping[str, Json]) -> Writing[None]:
        """A call of one of these tools, each given with the schema of its arguments."""
        self.text = '{"name": '
        name = list(tools)[(yield from self._pick(f"{_written(name)}," for name in tools))]
        self.text += f'{_written(name)}, "arguments": '
        yield from self._value(_inlined(tools[name], tools[name]), "}")
        self.text += "}"

    def _value(self, schema: Json, closer: str) -> Writing[None]:
        """`closer` is what may follow the value. It tells 1 from 10, and is left for the caller to write."""
        forms = _forms(schema)
        openings = [(opening, form) for form in forms for opening in _openings(form, closer)]
        form = forms[0] if len(forms) == 1 else openings[(yield from self._pick(text for text, _ in openings))][1]
        if "const" in form:
            self.text += _written(form["const"])
        elif form["type"] == "object":
            yield from self._object(form)
        elif form["type"] == "array":
            yield from self._array(form)
        elif form["type"] == "string":
            yield from self._string()
        else:
            yield from self._number(whole=form["type"] == "integer")

    def _object(self, form: Json) -> Writing[None]:
        properties = form.get("properties", {})
        self.text += "{"
        for n, (name, schema) in enumerate(properties.items(), 1):
            self.text += f"{', ' if n > 1 else ''}{_written(name)}: "
            yield from self._value(schema, "}" if n == len(properties) else ",")
        self.text += "}"

    def _array(self, form: Json) -> Writing[None]:
        items = form.get("items", {"type": "string"})
        more = [opening for item in _forms(items) for opening in _openings(item, ",")]
        self.text += "["
        count = 0
        while count != form.get("maxItems") and (
            count < form.get("minItems", 0) or (yield from self._pick(["]", *([","] if count else more)]))
        ):
            self.text += ", " if count else ""
            yield from self._value(items, ",")
            count += 1
        self.text += "]"

    def _string(self) -> Writing[None]:
        self.text += '"'
        raw = yield from self._free(lambda text: _CLOSED_STRING.match(text) is not None)
        inside = closed[1] if (closed := _CLOSED_STRING.match(raw)) else raw
        value = json.loads('"' + _STRAY_BACKSLASH.sub(lambda found: found[1] or r"\\", inside) + '"', strict=False)
        self.text += _written(value.encode(errors="replace").decode())[1:]

    def _number(self, *, whole: bool) -> Writing[None]:
        """By tokens, not digits, since many vocabularies hold 120 as one. The first may bring its own space."""
        begun = _INTEGER_BEGUN if whole else _NUMBER_BEGUN
        tokens, number = self._encode(self.text.rstrip()), ""
        while True:
            scores = yield from self._ask(tokens)
            for token in map(int, np.argsort(-self._shaken(scores))):
                piece = self._vocabulary.decode([token])
                if number[-1:].isdigit() and (token in self._vocabulary.ends or piece.startswith(tuple(",]}\n"))):
                    self.text += number.strip()
                    return
                if piece and begun.fullmatch(number + piece):
                    tokens, number = [*tokens, token], number + piece
                    break

    def _pick(self, options: Iterable[str]) -> Writing[int]:
        """Which of these the model goes on with. It is asked only where their tokens part."""
        paths = dict(enumerate(self._encode(self.text + option) for option in options))
        depth = 0
        while len(paths) > 1 and (longer := {n: path for n, path in paths.items() if len(path) > depth}):
            paths = longer
            if len(forks := sorted({path[depth] for path in paths.values()})) > 1:
                scores = yield from self._ask(next(iter(paths.values()))[:depth])
                token = forks[self._sample(scores[forks])]
                paths = {n: path for n, path in paths.items() if path[depth] == token}
            depth += 1
        return next(iter(paths))

    def _free(self, ended: Callable[[str], bool]) -> Writing[str]:
        start, text = self._encode(self.text), ""
        new: list[int] = []
        try:
            while not ended(text):
                token = self._sample((yield from self._ask(start + new)))
                if token in self._vocabulary.ends:
                    break
                new.append(token)
                text = self._vocabulary.decode(new)
        except CutOff:
            self.text += text
            raise
        return text

    def _ask(self, tokens: list[int]) -> Writing[Any]:
        if len(tokens) >= self._limit:
            raise CutOff
        return (yield tokens)

    def _sample(self, scores: Any) -> int:
        return int(np.argmax(self._shaken(scores)))

    def _shaken(self, scores: Any) -> Any:
        """With this noise added, the highest score is a draw at the temperature."""
        return scores + self._temperature * self._random.gumbel(size=len(scores)) if self._temperature else scores


def _written(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _inlined(schema: Any, root: Json, within: tuple[str, ...] = ()) -> Any:
    """The schema with each `$ref` replaced by what it refers to."""
    if isinstance(schema, list):
        return [_inlined(each, root, within) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if not isinstance(reference := schema.get("$ref"), str):
        return {key: _inlined(each, root, within) for key, each in schema.items() if each is not root.get("$defs", ())}
    found = at(root, *reference.split("/")[1:])
    if reference in within or not isinstance(found, dict):
        raise UnknownSchema(_written(schema))
    return _inlined(found, root, (*within, reference))


def _forms(schema: Json) -> list[Json]:
    """The schema's alternatives, each a constant or a single type."""
    kind = schema.get("type")
    if parts := schema.get("anyOf") or schema.get("oneOf"):
        return [form for part in parts for form in _forms(part)]
    if "const" in schema:
        return [schema]
    if values := schema.get("enum") or _FEW_VALUES.get(str(kind)):
        return [{"const": value} for value in values]
    if isinstance(kind, list):
        return [form for name in kind for form in _forms(schema | {"type": name})]
    if kind not in ("object", "array", "string", "number", "integer"):
        raise UnknownSchema(_written(schema))
    return [schema]


def _openings(form: Json, closer: str) -> list[str]:
    if "const" in form:
        return [_written(form["const"]) + closer]
    return {"object": ['{"'], "array": ["["], "string": ['"']}.get(form["type"], ["-", *_DIGITS])
