"""The prompt as proposers see it: plain text with plain line ends, written back the way its owner saved it."""

from dataclasses import dataclass
from pathlib import Path

from keepgain.encoding import decode


@dataclass(frozen=True)
class TextFile:
    path: Path
    saved: bytes

    @classmethod
    def open(cls, path: Path) -> "TextFile":
        return cls(path, path.read_bytes())

    @property
    def text(self) -> str:
        return decode(self.saved).text.replace("\r\n", "\n")

    def write(self, text: str) -> None:
        original = decode(self.saved)
        if "\r\n" in original.text:
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        self.path.write_bytes(original.saved(text))
