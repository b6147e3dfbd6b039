"""Text from a file's bytes, however it was saved, and back again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_EUROPEAN = ("cp1252", "mac-roman", "cp1250", "cp1251", "cp1253", "cp1254")
REGIONAL = (*_EUROPEAN, "cp1255", "cp1256", "cp932", "gb18030", "cp950", "cp949")
"""What Excel's plain "CSV" is written in, from region to region."""
WESTERN = ("cp1252",)
_STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}


@dataclass(frozen=True)
class Decoded:
    text: str
    encoding: str
    """A name that Python's codecs know."""
    mark: str = ""
    """The byte-order mark, if the file has one. It is no part of `text`."""

    @property
    def guessed(self) -> bool:
        """Whether the bytes could be read another way, because they are not sound Unicode."""
        return self.encoding in REGIONAL or "\ufffd" in self.text

    def encode(self, text: str) -> bytes:
        """`text` in this file's encoding, with its mark. Raises `UnicodeError` if the encoding lacks a character."""
        return (self.mark + text).encode(self.encoding, "surrogateescape")

    def saved(self, text: str) -> bytes:
        """`text` in this file's encoding if it reads back the same from there, and otherwise in UTF-8."""
        data = (self.mark + text).encode(self.encoding, "replace")
        return data if decode(data).text == text else text.encode(errors="replace")


def decode(data: bytes, regional: Sequence[str] = REGIONAL) -> Decoded:
    """Read `data` as Unicode or in one of the `regional` encodings. Bytes that fit none become U+FFFD."""
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=[*_UNICODE, *regional], compat_names=False)
    # These names leave open how to write the file back. `None` stands for a binary file.
    order = "le" if data.startswith(b"\xff") else "be"
    exact = {"ascii": "utf-8", "utf-8-sig": "utf-8", "utf-16": f"utf-16-{order}", "utf-32": f"utf-32-{order}"}
    name = found["encoding"] or "utf-8"
    encoding = exact.get(name, name)
    return _unmarked(data.decode(encoding, "replace"), encoding)


def verbatim(data: bytes) -> Decoded:
    """A reading whose `encode` gives back every byte, for an edit that must leave the rest of a file alone."""
    decoded = decode(data, WESTERN)
    if decoded.encoding not in WESTERN and decoded.encode(decoded.text) == data:
        return decoded
    return _unmarked(data.decode(errors="surrogateescape"), "utf-8")


def readings(data: bytes) -> Iterator[Decoded]:
    """The best reading of `data`, and if that is a guess, every other that some version of keepgain could choose.

    Runs store hashes of decoded text. These readings let a later run find the one that an earlier run used.
    """
    best = decode(data)
    yield best
    if best.guessed:
        yield from (Decoded(data.decode(other, "replace"), other) for other in REGIONAL if other != best.encoding)
        yield _unmarked(data.decode(errors="surrogateescape").translate(_STRAY_BYTES), "utf-8")


def _unmarked(text: str, encoding: str) -> Decoded:
    body = text.lstrip("\ufeff")
    return Decoded(body, encoding, text[: len(text) - len(body)])
