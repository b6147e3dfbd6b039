"""The prompt as proposers see it: plain text with plain line ends, written back the way its owner saved it."""

from dataclasses import dataclass
from pathlib import Path

from keepgain.encoding import Decoded, decode


@dataclass(frozen=True)
class TextFile:
    path: Path
    decoded: Decoded

    @classmethod
    def open(cls, path: Path) -> "TextFile":
        return cls(path, decode(path.read_bytes()))

    @property
    def text(self) -> str:
        return self.decoded.text.replace("\r\n", "\n")

    def write(self, text: str) -> None:
        if "\r\n" in self.decoded.text:
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        self.path.write_bytes(self.decoded.saved(text))
