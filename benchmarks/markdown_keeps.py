"""The 16 keeps of examples/markdown, written again from their descriptions: its ledger holds no code.

`same_output.py` copies this file into the library. Each function puts the main idea of one keep around the library's
own methods, and `apply` makes them one on top of another, as the climb did.
"""

import re
import sys

from markdown import blockprocessors, inlinepatterns, postprocessors, preprocessors, treeprocessors, util
from markdown.extensions import fenced_code, tables, toc

INLINE = treeprocessors.InlineProcessor
MARKUP = re.compile(r"[^A-Za-z ]")
NEEDS = {
    inlinepatterns.BACKTICK_RE: "`",
    inlinepatterns.ESCAPE_RE: "\\",
    inlinepatterns.LINK_RE: "[",
    inlinepatterns.IMAGE_LINK_RE: "![",
    inlinepatterns.AUTOLINK_RE: "://",
    inlinepatterns.AUTOMAIL_RE: "@",
    inlinepatterns.HTML_RE: "<",
    inlinepatterns.ENTITY_RE: "&",
}


def shortcut(owner, name):
    """Try the decorated function before a method. It returns NotImplemented where the method must run."""

    def install(quick):
        slow = getattr(owner, name)

        def method(*arguments, **options):
            result = quick(*arguments, **options)
            return slow(*arguments, **options) if result is NotImplemented else result

        setattr(owner, name, method)

    return install


def keep_1():
    """Pair up brackets by visiting only the brackets."""

    def ends_of(data):
        ends, opened = [None] * (len(data) + 1), []
        for bracket in re.finditer(r"[][]", data):
            if bracket[0] == "[":
                opened.append(bracket.end())
            elif opened:
                ends[opened.pop()] = bracket.end()
        return ends

    inlinepatterns.LinkInlineProcessor._findBracketEnds = staticmethod(ends_of)


def keep_2():
    """List the inline patterns once per run."""
    run = INLINE.run

    def with_a_list(self, *arguments):
        registry, self.inlinePatterns = self.inlinePatterns, list(self.inlinePatterns)
        try:
            return run(self, *arguments)
        finally:
            self.inlinePatterns = registry

    INLINE.run = with_a_list


def keep_3():
    """A block without a pipe is no table."""
    shortcut(tables.TableProcessor, "test")(lambda self, parent, block: "|" in block and NotImplemented)


def keep_4():
    """Skip an inline pattern whose character is not in the text."""

    @shortcut(INLINE, "_InlineProcessor__applyPattern")
    def _(self, pattern, data, *positions):
        return NotImplemented if NEEDS.get(getattr(pattern, "pattern", ""), "") in data else (data, False, 0)


def keep_6():
    """Start the link regex with its bracket."""
    inlinepatterns.LINK_RE = inlinepatterns.REFERENCE_RE = r"\[(?<!!\[)"
    NEEDS[inlinepatterns.LINK_RE] = "["


def keep_8():
    """Rule out quotes, rules and references with a cheap test."""
    shortcut(blockprocessors.BlockQuoteProcessor, "test")(lambda self, parent, block: ">" in block and NotImplemented)
    shortcut(blockprocessors.ReferenceProcessor, "test")(lambda self, parent, block: "]:" in block)

    @shortcut(blockprocessors.HRProcessor, "test")
    def _(self, parent, block):
        return any(block.count(mark) > 2 for mark in "-_*") and NotImplemented


def keep_9():
    """When the next bracket closes the link text, pair up nothing."""

    @shortcut(inlinepatterns.LinkInlineProcessor, "getText")
    def _(self, data, index):
        text, closed, _ = data[index:].partition("]")
        return (text, index + len(text) + 1, True) if closed and "[" not in text else NotImplemented


def keep_10():
    """Keep a block with no markup at a line's start from the processors that cannot want it."""
    marked = re.compile(r"^[^A-Za-z]", re.MULTILINE)
    for name in ("BlockQuote", "OList", "HashHeader", "SetextHeader", "HR"):
        processor = getattr(blockprocessors, f"{name}Processor")
        shortcut(processor, "test")(lambda self, parent, block: bool(marked.search(block)) and NotImplemented)


def keep_11():
    """Leave a text with no placeholder alone."""

    @shortcut(INLINE, "_InlineProcessor__processPlaceholders")
    def _(self, data, parent, is_text=True):
        if not (data and is_text) or parent.text or util.INLINE_PLACEHOLDER_PREFIX in data:
            return NotImplemented
        parent.text = data
        return []


def keep_16():
    """Unescape no text that has no placeholder."""

    @shortcut(treeprocessors.UnescapeTreeprocessor, "unescape")
    def _(self, text):
        return NotImplemented if util.STX in text else text


def keep_17():
    """toc: skip serializing plain titles."""

    @shortcut(toc, "render_inner_html")
    def _(element, md):
        plain = element.text and not (len(element) or element.attrib or MARKUP.search(element.text))
        return element.text.strip() if plain else NotImplemented


def keep_19():
    """Spare the HTML block parser work."""

    @shortcut(preprocessors.HtmlBlockPreprocessor, "run")
    def _(self, lines):
        return NotImplemented if any("<" in line or "&" in line for line in lines) else list(lines)


def keep_22():
    """Skip text with no markup character."""

    @shortcut(INLINE, "_InlineProcessor__handleInline")
    def _(self, data, *index):
        return NotImplemented if MARKUP.search(data) else data


def keep_23():
    """Look for raw HTML's placeholder before its regex runs."""

    @shortcut(postprocessors.RawHtmlPostprocessor, "run")
    def _(self, text):
        return NotImplemented if util.HTML_PLACEHOLDER.partition("%")[0] in text else text


def keep_26():
    """Read a plain link destination with one regex, and split simple table rows with str.split."""
    plain = re.compile(r"\(([\w./:#-]+)\)")

    @shortcut(inlinepatterns.LinkInlineProcessor, "getLink")
    def _(self, data, index):
        return (link[1], None, link.end(), True) if (link := plain.match(data, index)) else NotImplemented

    @shortcut(tables.TableProcessor, "_split")
    def _(self, row):
        return NotImplemented if "`" in row or "\\" in row else row.split("|")


def keep_29():
    """Look for the toc's marker and for a fence with a plain search, and check the recursion depth with one look-up."""

    def near_the_limit():
        try:
            sys._getframe(sys.getrecursionlimit() - 100)
        except ValueError:
            return False
        return True

    util.nearing_recursion_limit = near_the_limit

    @shortcut(toc.TocTreeprocessor, "replace_marker")
    def _(self, root, element):
        return NotImplemented if any(self.marker in (each.text or "") for each in root.iter()) else None

    @shortcut(fenced_code.FencedBlockPreprocessor, "run")
    def _(self, lines):
        return NotImplemented if any("```" in line or "~~~" in line for line in lines) else list(lines)


def apply(numbers):
    for number in numbers:
        globals()[f"keep_{number}"]()
