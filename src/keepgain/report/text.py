"""Text from users and models stays text."""

import re

_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Without the characters that steer a terminal."""
    return _CONTROL.sub("", text)


def one_line(text: str) -> str:
    return " ".join(printable(" ".join(text.split())).split())
