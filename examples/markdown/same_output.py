"""Print the HTML of random documents, made from $KEEPGAIN_SEED, under four sets of extensions.

Half are jumbles of Markdown's syntax. The others are well-formed blocks, which reach deeper into lists and tables.
"""

import os
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
DOCUMENTS = 400
SETUPS = [
    "",
    "toc tables fenced_code",
    "extra admonition toc smarty sane_lists",
    "legacy_em nl2br wikilinks attr_list def_list abbr meta",
]
MARKS = "* ** *** _ __ ___ ` `` [ ] ( ) ! \\ \\\\ < > & # | : ' \" - = . ... -- --- << >> { } ~ é İ".split()  # noqa: SIM905
SPANS = [
    *("word", "word", "a b", "Two Words", "snake_case_name", "it's", '"quoted"', "'80s", "`c`", "`` a`b ``", "`a|<b>`"),
    *("*e*", "**s**", "***b***", "_e_", "__s__", "**s *e***", "*e **s** e*", "***b* s**", "\\*", "\\|", "\\`", "\\q"),
    *("[t](u)", '[t](u "v")', "[t](<u v> 'w')", "[t](u(1))", "[*t* [s]](u 'a\"b')", '[t](u"(v)', "![t](u 'v')"),
    *("[r]", "[t][r]", "[R][]", "![t][r]", "![r]", "[t][none]", "[^n]", "[^m]", "[[w x]]", "*e*{: .c }", "[TOC]"),
    *(
        "<b>",
        "</b>",
        "<br/>",
        '<a href="u_v">',
        "<!-- c -->",
        "&amp;",
        "&#38;",
        "&#x26",
        "&x",
        "<http://a.b>",
        "<a@b.c>",
    ),
]
BREAKS = [" ", " ", "  ", "\t", "\r\n", "\n", "\n", "\n\n", "\n\n", "  \n", "\n    ", "\n  \n", "\n\n    "]
STARTS = [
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
    *(
        "\n```py\n",
        "\n~~~\n",
        "\n\na | b\n--|:-:\n",
        "| c | `d|` |\n",
        "\n!!! note\n    ",
        "\n[r]: u 'v'\n",
        "\n[^n]: ",
    ),
    *("\n<div>", "</div>\n", '\n<div markdown="1">', "<!-- ", " -->", "<hr>", "<?p ", "?>", "{: #i .c }"),
]
# In a form, `@` stands for a line of text, `$` for an indented block, and `%` for a block as it is.
FORMS = [
    *("@", "@\n@", "@  \n@\n{: #i .c k='v w' }", "# @", "## @ ##\n@", "### @ {#i}", "# Same\n\n#### Same\n\n## Same"),
    *("@\n===", "@\n---\n@", "@\n***\n@", "[TOC]", "    @\n\n\n    @\n@", "> @\n> @\n>\n> > @", "@\n> - @\n>\n>     @"),
    *(
        "- @\n- @\n    - @\n    @\n- @",
        "3. @\n4. @\n\n5. @\n* @",
        "* @\n\n$\n\n* @\n$",
        "1. # @\n@\n\n2. @\n\n        @",
    ),
    *("@ | @ | @\n:-- | :-: | --:\n@ | @\n@ | @ | @ | @", "| @ |\n|---|\n| @ |", "| @ | @ |\n|-|-|", "@\n: @\n: @"),
    *("@\n@\n\n:   @\n\n$", "```\n@\n```", '~~~~ {.py #i hl_lines="1" k=v}\n@\n```\n~~~~', "```c\n<@>\n```\n@"),
    *("!!! note\n$", '!!! tip wide "@"\n    @\n@', '!!! note ""\n    - @\n\n        @', "[^n]: @\n\n$", "[^m]: @\n@"),
    *(
        "[r]: <u> (@)",
        '[R]: u\n  "v"\n@',
        "*[word]: @",
        "*[word]: ''",
        "<div>\n%\n</div> @",
        "<!-- @\n\n@ -->",
        "<hr/>\n@",
    ),
    *('<div markdown="1">\n%\n\n<p markdown="1">@</p>\n@\n</div>', '<div markdown="span">@<div>@</div></div>'),
    *("<script>\n@\n</script>", "<?php @ ?>", "<!DOCTYPE html>", "<![CDATA[ @ ]]>", "Title: @\n    @\nBy: me", "<p>@"),
]


def jumble(chance):
    return "".join(chance.choices([*MARKS, *SPANS, *BREAKS * 2, *STARTS], k=chance.randint(2, 40)))


def block(chance):
    def filled(mark):
        if mark == "@":
            spans = chance.choices([*SPANS * 3, *MARKS], k=chance.randint(1, 3))
            return chance.choice([" ", " ", ""]).join(spans)
        if mark == "$":
            return "    " + block(chance).replace("\n", "\n    ")
        return block(chance) if mark == "%" else mark

    return "".join(map(filled, chance.choice(FORMS)))


def render(text, setup):
    import markdown

    try:
        return markdown.markdown(text, extensions=[f"markdown.extensions.{name}" for name in setup.split()])
    except Exception as error:  # what failed before must fail alike
        return type(error).__name__


def main():
    chance = random.Random(os.environ.get("KEEPGAIN_SEED", "0"))
    for n in range(DOCUMENTS):
        text = jumble(chance) if n % 2 else "\n\n".join(block(chance) for _ in range(chance.randint(1, 6)))
        setup = SETUPS[n // 2 % len(SETUPS)]
        print(f"[{setup}] {text!r}\n{render(text, setup)!r}")


if __name__ == "__main__":
    main()
