"""Text from bytes, whatever saved them."""

import codecs
import re

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WESTERN = ("cp1252", "mac_roman")
_OTHERS = ("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "gb18030", "cp950", "cp949")
"""What Excel's plain "CSV" writes in other regions."""


def decode(data: bytes) -> tuple[str, str | None]:
    """The text, and the name of its encoding if that had to be guessed."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace").lstrip("\ufeff"), None
    head = data[:400]
    if head.count(0) > len(head) // 4:
        return data.decode("utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be", "replace"), None
    try:
        return data.decode().lstrip("\ufeff"), None
    except UnicodeDecodeError:
        pass
    # Rows pasted from another file, or a cut in mid-character, leave a few stray bytes in what is UTF-8 all the same.
    lenient = data.decode(errors="surrogateescape")
    if re.search(r"[\u00a0-\u00ff\u2010-\u2027]", lenient) and _mostly_utf8(lenient):
        mended = re.sub(
            r"[\udc80-\udcff]", lambda stray: bytes([ord(stray[0]) & 255]).decode("cp1252", "replace"), lenient
        )
        return mended.lstrip("\ufeff"), "UTF-8 mixed with cp1252"
    encoding = _guess(data)
    return data.decode(encoding, "replace"), encoding


def _mostly_utf8(text: str) -> bool:
    sample = re.sub(r"[\x00-\x7f]+", "", text[:4_000_000])
    return len(re.findall(r"[\udc80-\udcff]", sample)) < len(sample) / 2


def _guess(data: bytes) -> str:
    unusual = (line for line in re.finditer(rb"[^\r\n]+", data) if not line[0].isascii())
    sample = b"\n".join(line[0][:2_000] for line, _ in zip(unusual, range(200), strict=False))
    # In a Western language accents stand alone among plain letters, and detectors often miss on so few.
    high = sum(byte > 127 for byte in sample)
    if sum(map(len, re.findall(rb"[\x80-\xff]{3,}", sample))) < high / 4:
        return min((*_WESTERN, "cp1250"), key=lambda encoding: _oddities(sample.decode(encoding, "replace")))
    from charset_normalizer import from_bytes

    match = from_bytes(sample, cp_isolation=[*_OTHERS, *_WESTERN]).best()
    return match.encoding if match else "cp1252"


def _oddities(text: str) -> int:
    """Undefined bytes, and capitals or signs inside a word."""
    signs = r"\u0192\u02c6\u2020\u2021\u2030"
    inside = signs + r"\u201a\u201e\u2039\u203a\u02dc\xa1-\xac\xaf-\xb3\xb5-\xbf\xd7\xf7"
    return len(re.findall(rf"\ufffd|[a-z][À-ÞŠŽŸŒ{signs}]|[a-zA-Z][{inside}][a-z]", text))
