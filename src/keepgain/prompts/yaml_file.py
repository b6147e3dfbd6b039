"""The strings of a YAML file, in any of its five styles."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from keepgain.prompts.data_files import escaped, exactly
from keepgain.prompts.document import Atom, Document, Invalid, String, newline_of, spliced

_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*\s+)*")
_BLOCK_HEADER = re.compile(r"[|>][-+\d]*(?P<comment>[^\r\n]*)")
_WORDS = re.compile(r"\s+|''|\S")
_MOST_VALUES = 200_000
"""Aliases can make a small file stand for billions of values."""


class YamlString(String):
    def __init__(self, source: str, node: yaml.ScalarNode, column: int) -> None:
        """`column` is that of its key, or of its dash."""
        start = node.start_mark.index
        start += len(found[0]) if (found := _ANCHOR_AND_TAG.match(source, start, node.end_mark.index)) else 0
        written = source[start : node.end_mark.index]
        self._style, self._column, self._newline = node.style or "", column, newline_of(source)
        self._header = _BLOCK_HEADER.match(written) if self._style in ("|", ">") else None
        if self._header and "+" not in self._header[0].partition("#")[0]:
            written = written.rstrip() if written.rstrip() == self._header[0].rstrip() else _to_line_end(written)
        elif self._header:
            written = written.removesuffix(self._newline)
        super().__init__(start, start + len(written), node.value)
        self._written, self.remark = written, self._header["comment"] if self._header else ""
        inner = re.search(r"[\r\n]( *)\S", written)
        self._indent = " " * (column + 2)
        if inner and not (self._header and re.search(r"\d", self._header[0].partition("#")[0])):
            self._indent = inner[1]

    def spellings(self, raw: str) -> Iterator[str]:
        gains_lines = "\n" in raw and "\n" not in self.raw
        if self._style in ("", "'", ">") and not (gains_lines and not self._header):
            yield self._refolded(raw)
        if self._header or gains_lines or (self._style != '"' and "\n" in raw):
            yield self._block(raw)
        if self._style == '"':
            yield self._requoted(raw)
        yield f'"{escaped(raw)}"{self.remark}'
        yield f'"{escaped(raw, only_ascii=True)}"{self.remark}'

    def _block(self, raw: str) -> str:
        chomp = "-" if not raw.endswith("\n") else "+" if raw.endswith("\n\n") else ""
        depth = str(len(self._indent) - self._column) if raw.lstrip("\n").startswith(" ") else ""
        lines = [self._indent + line if line else "" for line in raw.removesuffix("\n").split("\n")]
        return self._newline.join([f"|{depth}{chomp}{self.remark}", *lines])

    def _refolded(self, raw: str) -> str:
        """In these styles a line end stands for a space, and an empty line for a line end. Other lines keep theirs."""
        quote = "'" if self._style == "'" else ""
        body = self._written[self._header.end() :] if self._header else self._written[len(quote) : -len(quote) or None]
        head = self._header[0] + body[: len(body) - len(body.lstrip())] if self._header else quote
        sources = _WORDS.findall(body.strip()) if quote else re.findall(r"\s+|\S", body.strip())
        atoms = list(map(Atom, sources, re.findall(r"\s+|\S", self.raw.strip())))

        def spell(text: str, _: int) -> str:
            folded = re.sub(r"\n+", lambda ends: self._newline * (len(ends[0]) + 1) + self._indent, text)
            return folded.replace("'", "''") if quote else folded

        return head + spliced(atoms, raw.strip(), spell) + quote

    def _requoted(self, raw: str) -> str:
        sources = re.findall(r"\\\r?\n\s*|\\(?:x..|u.{4}|U.{8}|.)|[ \t]*\r?\n\s*|.", self._written[1:-1])
        atoms = [Atom(each, yaml.safe_load(f'"{each}"') if len(each) > 1 else each) for each in sources]
        return '"' + spliced(atoms, raw, lambda text, _: escaped(text)) + '"'


def read_yaml(data: bytes) -> Document:
    decoded = exactly(data)
    try:
        roots = list(yaml.compose_all(decoded.text, yaml.SafeLoader))
        reader = _Reader(decoded.text)
        values = [reader.value(root, 0) for root in roots]
        document = Document(decoded.text, decoded.encode)
        document.add((), values[0] if len(values) == 1 else values)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Invalid(
            " ".join(re.sub(r'(?s)in "<unicode string>", (line \d+).*?\^', r"at \1", str(error)).split())
        ) from None
    return document


class _Reader:
    def __init__(self, source: str) -> None:
        self._source, self._count = source, 0
        self._strings: dict[yaml.Node, YamlString] = {}
        self._loader = yaml.SafeLoader("")

    def value(self, node: yaml.Node, column: int) -> Any:
        self._count += 1
        if self._count > _MOST_VALUES:
            raise ValueError(f"it holds over {_MOST_VALUES:,} values")
        if isinstance(node, yaml.MappingNode):
            self._loader.flatten_mapping(node)
            pairs = [(key, each) for key, each in node.value if isinstance(key, yaml.ScalarNode)]
            return {key.value: self.value(each, key.start_mark.column) for key, each in pairs}
        if isinstance(node, yaml.SequenceNode):
            return [self.value(each, node.start_mark.column) for each in node.value]
        assert isinstance(node, yaml.ScalarNode)
        if node.tag.endswith((":int", ":float", ":bool", ":null")):
            return self._loader.construct_object(node)
        if node not in self._strings:
            self._strings[node] = YamlString(self._source, node, column)
        return self._strings[node]


def _to_line_end(written: str) -> str:
    """Without the empty lines that follow it."""
    end = len(written.rstrip(" \r\n"))
    return written[: end + len(re.split(r"[\r\n]", written[end:])[0])]
