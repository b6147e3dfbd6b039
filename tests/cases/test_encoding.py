"""Files read as they were typed, and are written back as they were saved."""

import pytest

from keepgain.encoding import decode
from keepgain.store.ideas import NEXT, add, read_ideas, update_ideas
from keepgain.study.place import read_toml

FRENCH = "Ma carte a été débitée deux fois"
RUSSIAN = "Моя карта не пришла, что мне делать?"
UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
SAVED = [
    *((RUSSIAN, encoding, mark) for encoding in UNICODE for mark in ("", "\ufeff")),
    (FRENCH, "cp1252", ""),
    (FRENCH, "mac-roman", ""),
    (RUSSIAN, "cp1251", ""),
    ("Płatność została pobrana dwa razy", "cp1250", ""),
    ("カードがまだ届いていません。", "cp932", ""),
    ("我的卡还没有收到，请问怎么办", "gbk", ""),  # noqa: RUF001
]


@pytest.mark.parametrize(("text", "encoding", "mark"), SAVED)
def test_a_study_and_its_ideas_read_alike_and_keep_their_encoding(tmp_path, text, encoding, mark):
    study, ideas = tmp_path / "keepgain.toml", tmp_path / "ideas.md"
    study.write_bytes(f'{mark}goal = "{text}"\r\n'.encode(encoding))
    assert read_toml(study) == {"goal": text}
    before = f"{mark}## Next ideas\n- {text}\n"
    ideas.write_bytes(before.encode(encoding))
    update_ideas(ideas, lambda entries: add(entries, NEXT, "more"))
    assert ideas.read_bytes() == f"{before}- more\n".encode(encoding)
    assert read_ideas(ideas).next == [text, "more"]


@pytest.mark.parametrize(
    "text", ["", "a" * 300_000 + "é", "1 a\x1a", "%PDF is a format, é", "\x1b[31mred\x1b[0m"], ids=len
)
def test_sound_utf8_is_never_taken_for_something_else(text):
    decoded = decode(text.encode())
    assert (decoded.text, decoded.encoding, decoded.guessed) == (text, "utf-8", False)
