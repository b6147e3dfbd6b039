"""Check that the HTML is byte for byte the original's, on input that the benchmark does not have: the library's test
documents and random jumbles of Markdown syntax, under four sets of extensions."""

import hashlib
import json
import random
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
SETUPS = [
    "",
    "toc tables fenced_code",
    "extra admonition toc smarty sane_lists",
    "legacy_em nl2br wikilinks attr_list def_list abbr meta",
]
PIECES = [
    *"* ** *** _ __ ` `` [ ] ( ) ! \\ \\\\ < > & # | : ' \" - = . ... -- { } ~ é İ".split(),  # noqa: SIM905
    *(" ", " ", "  ", "\t", "\r\n", "\n", "\n", "\n\n", "\n\n", "  \n", "\n    ", "\n  \n", "\n\n    ", "word", "a b"),
    *(
        "\n# ",
        "\n## ",
        "\n> ",
        "\n- ",
        "\n* ",
        "\n1. ",
        "\n    - ",
        "\n---\n",
        "\n===\n",
        "\n* * *\n",
        "\n: ",
        "\n```\n",
    ),
    *("\n```py\n", "\n~~~\n", "\n\na | b\n--|:-:\n", "| c | `d|` |\n", "[TOC]", "\n\n[TOC]\n\n", "\n!!! note\n    "),
    *("[t](u)", '[t](u "v")', "![t](u)", "[r]", "[t][r]", "![t][r]", "\n[r]: u 'v'\n", "[^n]", "\n[^n]: ", "[[w]]"),
    *("<b>", "</b>", "\n<div>", "</div>\n", '\n<div markdown="1">', "<!-- ", " -->", "<hr>", "<?p ", "?>", "<br/>"),
    *(
        "&amp;",
        "&#38;",
        "&#x26",
        "&x",
        "<http://a.b>",
        "<a@b.c>",
        "{: #i .c }",
        "\n*[word]: w\n",
        "`c`",
        "*e*",
        "**s**",
    ),
]


def documents():
    for path in sorted((ROOT / "tests").rglob("*.t*xt")):
        if path.stat().st_size < 10_000:
            yield path.read_text(encoding="utf-8", errors="replace")
    chance = random.Random(0)
    for _ in range(1200):
        yield "".join(chance.choices(PIECES, k=chance.randint(2, 40)))


def render(text, setup):
    import markdown

    try:
        return markdown.markdown(text, extensions=[f"markdown.extensions.{name}" for name in setup.split()])
    except Exception as error:  # what failed before must fail alike
        return type(error).__name__


def main(*flags):
    cases = [(text, SETUPS[n % len(SETUPS)]) for n, text in enumerate(documents())]
    hashes = [hashlib.sha256(render(*case).encode()).hexdigest()[:16] for case in cases]
    expected = Path(__file__).with_name("same_output.json")
    if "--record" in flags:
        expected.write_text(json.dumps(hashes))
    for (text, setup), now, before in zip(cases, hashes, json.loads(expected.read_text()), strict=True):
        if now != before:
            sys.exit(f"With extensions [{setup}], the HTML changed for {text[:300]!r}")


main(*sys.argv[1:])
