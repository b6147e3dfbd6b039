"""The prompt as proposers see it: plain text with plain line ends, written back the way its owner saved it."""

import codecs
from dataclasses import dataclass
from pathlib import Path

from keepgain.cases.text import decode

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


@dataclass(frozen=True)
class TextFile:
    path: Path
    saved: bytes

    @classmethod
    def open(cls, path: Path) -> "TextFile":
        return cls(path, path.read_bytes())

    @property
    def text(self) -> str:
        return decode(self.saved)[0].replace("\r\n", "\n")

    def write(self, text: str) -> None:
        original, guessed = decode(self.saved)
        if "\r\n" in original:
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        mark, encoding = next((pair for pair in _MARKS if self.saved.startswith(pair[0])), (b"", guessed or "utf-8"))
        try:
            data = mark + text.encode(encoding)
        except (UnicodeError, LookupError):
            data = b""
        # A legacy encoding may lack a new character, or be taken for another once the text has changed.
        self.path.write_bytes(data if decode(data)[0] == text else text.encode(errors="replace"))
