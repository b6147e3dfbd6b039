"""Whatever a proposer writes, the file parses, yields the prompt that is measured, and is otherwise the same."""

import json
import re
import tomllib
import warnings

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from keepgain.cases.case import Case
from keepgain.prompts.editable import Prompts
from keepgain.prompts.request import Conversation
from keepgain.prompts.row import Row

TICKET = 'a {ticket}\n  of "two" lines'
CASE = Case("1", TICKET, cells=(("text", TICKET),))
HEAD = "import inspect, string\nfrom textwrap import dedent\ntext = TICKET  # é\n"
TAIL = "\nOTHER = 'x'  # stays\n"
PYTHON = {
    "plain": 'P = "Sort the ticket."',
    "single": "P = 'Sort the \\'ticket\\'.\\n\\x41 \\N{BULLET}'",
    "triple": 'P = """\nSort the ticket.\n\nBe "brief".\n"""',
    "raw": 'P = r"""Sort \\d the\nticket."""',
    "rows": 'P = (\n    "Sort the ticket.\\n"  # why\n    \'Be brief. \'\n    "Thanks."\n)',
    "plus": 'P = "Sort the ticket. " + \\\n    "Be brief."',
    "dedent": 'P = dedent("""\\\n    Sort the ticket.\n\n      Be brief.\n    """)',
    "strip": 'P = dedent("""\n    Sort the ticket.\n    Be brief.\n""").strip()',
    "cleandoc": 'P = inspect.cleandoc("""Sort the ticket.\n    Be brief.""")',
    "f-string": 'P = f"Sort {{it}}: {text!r} {len(text):>3}"',
    "f-rows": 'P = ("Sort {it}.\\n"\n     f"Ticket: {text}")',
    "f-dedent": 'P = dedent(f"""\n    Sort it.\n    {" ".join([text])}\n    """)',
    "format": 'T = "Sort {{it}}.\\nTicket: {text}"\nP = T.format(text=text)',
    "percent": 'T = "Sort 100%% of it: %s"\nP = T % text',
    "dollar": 'T = string.Template("Sort $$5: ${text}")\nP = T.substitute(text=text)',
    "replace": 'T = "Sort {it}: <<TEXT>>"\nP = T.replace("<<TEXT>>", text)',
    "class": 'class Bot:\n    T: str = "Sort the ticket."\nP = Bot.T',
    "keyword": 'P = dict(a=1, T="Sort the ticket.", b=2)["T"]',
}
YAML = {
    "plain": "p: Sort the ticket.",
    "comment": "p: Sort the ticket.  # why",
    "wrapped": "p: Sort the\n    ticket.",
    "single": "p: 'Sort the ''ticket''.'",
    "double": 'p: "Sort\\n the \\u00e9\n    ticket."',
    "literal": "p: |\n    Sort the ticket.\n\n      Be brief.\n",
    "chomped": "p: &anchor |-  # why\n    Sort the ticket.",
    "kept": "p: |+\n    Sort the ticket.\n",
    "folded": "p: >\n    Sort the\n    ticket.\n\n    Be brief.",
    "flow": "{p: Sort the ticket., q: 1}",
}
TOML = {
    "basic": 'p = "Sort the \\"ticket\\" \\u00e9."  # why',
    "literal": "p = 'Sort \\d the ticket.'",
    "lines": '"p" = """\nSort the \\\n  ticket.\nBe "brief"."""',
    "literal-lines": "p = '''\nSort the ticket.\n'''",
}
FILES = {
    **{f"{name}.py:{'T' if re.search('T[ =:]', code) else 'P'}": HEAD + code + TAIL for name, code in PYTHON.items()},
    **{f"{name}.yaml:a.p": f"# é\na:\n  {code}\nb: [1, 'x']  # stays\n" for name, code in YAML.items()},
    **{f"{name}.toml:a.p": f'# é "\n["a"]\n{code}\nq = ["x", 1]  # stays\n' for name, code in TOML.items()},
    "a.json:a.p": '{"é": "p",\n "a": {"p": "Sort the\\n\\"ticket\\" \\ud83d\\ude00.", "q": [1.0, "x"]}}\n',
}
SAVED = {
    "utf-8": lambda text: text.encode(),
    "crlf and mark": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
}
AWKWARD = [
    *"\\\"'{}\n\r\t #:-%$|>&*!\0\x85\u2028\ufeffé😀",
    '"""',
    "'''",
    "\r\n",
    "\n\n",
    "  ",
    "{text}",
    "\\n",
    "word",
    ": ",
    "---",
]
PASSAGES = st.lists(st.sampled_from(AWKWARD) | st.characters(), max_size=10).map("".join)


def as_the_app_reads(path, data):
    """The prompt by the language's own parser, and all else that the file holds."""
    if path.endswith(".py"):
        names = {"TICKET": TICKET}
        with warnings.catch_warnings(action="ignore"):
            exec(compile(data, path, "exec"), names)
        return names["P"], (sorted(names), names["OTHER"])
    parse = {"yaml": yaml.safe_load, "toml": tomllib.loads, "json": json.loads}[path.rpartition(".")[2]]
    value = parse(data.decode("utf-8-sig"))
    return value["a"].pop("p"), value


def check_edit(address, saved, passage, start, length):
    path, before = address.partition(":")[0], SAVED[saved](FILES[address])
    prompts = Prompts([address], lambda _: before, Row(CASE.columns))
    ((name, old),) = prompts.texts(lambda _: before).items()
    start %= len(old) + 1
    new = old[:start] + prompts.template(name).mended(passage, old) + old[start + length :]
    if prompts.problem_of(name, new):
        new = f"{prompts.template(name).escaped(passage)} {old}"
    if prompts.problem_of(name, new):  # it spells a placeholder that has no escape
        return
    after = prompts.edited(lambda _: before, {name: new}).get(path, before)

    prompt, rest = as_the_app_reads(path, after)
    conversation = Conversation(prompts, prompts.documents(lambda _: before), CASE)
    assert conversation.turns(prompts.documents(lambda _: after), CASE)[0].content == prompt
    assert rest == as_the_app_reads(path, before)[1]
    assert after.startswith(before[:12]) and after.endswith(before[-12:])
    assert prompts.problem(lambda _: before, lambda _: after) is None
    written, wanted = prompts.texts(lambda _: after)[name], new.encode(errors="replace").decode()
    is_tidied = "dedent(" in FILES[address] or "cleandoc(" in FILES[address]
    assert written.split() == wanted.split() if is_tidied else written == wanted


EDITS = st.sampled_from(list(FILES)), st.sampled_from(list(SAVED)), PASSAGES, st.integers(0, 60), st.integers(0, 12)


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(*EDITS)
def test_any_edit_leaves_a_file_that_yields_the_measured_prompt(address, saved, passage, start, length):
    check_edit(address, saved, passage, start, length)


@pytest.mark.slow
@settings(max_examples=4000, derandomize=True, deadline=None, database=None)
@given(*EDITS)
def test_many_more_edits(address, saved, passage, start, length):
    check_edit(address, saved, passage, start, length)


def edited(address, source, change):
    prompts = Prompts([address], lambda _: source, Row(CASE.columns))
    ((name, old),) = prompts.texts(lambda _: source).items()
    return prompts.edited(lambda _: source, {name: change(old)})[address.partition(":")[0]]


@pytest.mark.parametrize(
    ("address", "before", "after"),
    [
        ("a.py:P", 'P = "One."\n', 'P = """One.\nTwo."""\n'),
        (
            "a.py:P",
            'P = (\n    "One."  # why\n    "\\n"\n)\n',
            'P = (\n    "One."  # why\n    "\\n"\n    "Two.\\n"\n)\n',
        ),
        ("a.py:P", 'P = dedent("""\n    One.\n""").strip()\n', 'P = dedent("""\n    One.\n    Two.\n""").strip()\n'),
        ("a.yaml:p", "p: |  # why\n    One.\n\nq: 1\n", "p: |  # why\n    One.\n    Two.\n\nq: 1\n"),
        ("a.yaml:p", "p: >-\n  One\n  line.\nq: 1\n", "p: >-\n  One\n  line.\n\n  Two.\nq: 1\n"),
        ("a.yaml:[0].p", "- p: One.\n  q: 1\n", "- p: |-\n    One.\n    Two.\n  q: 1\n"),
        ("a.toml:p", "p = '''\nOne.\n'''\n", "p = '''\nOne.\nTwo.\n'''\n"),
        ("a.json:p", '{ "p":"\\u004fne\\/" }', '{ "p":"\\u004fne\\/\\nTwo." }'),
    ],
)
def test_a_new_line_is_written_in_the_style_of_the_string(address, before, after):
    def added(text):
        return f"{text}Two.\n" if text.endswith("\n") else f"{text}\nTwo."

    assert edited(address, before.encode(), added).decode() == after


def test_a_character_that_the_files_encoding_lacks_is_escaped():
    source = '# coding: latin-1\nP = "Café."  # é\n'.encode("latin-1")
    after = edited("a.py:P", source, lambda text: text + " 日本")
    assert after.endswith(b"  # \xe9\n") and (exec(after, names := {}) or names["P"]) == "Café. 日本"


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        ('T = "Sort: {text}\nX = 1\nT.format(text=X)', "unable to parse"),
        ('T = "Sort it."\nX = 1\nT.format(text=X)', "drops the placeholder {text}"),
        ("T = 'Sort: {text} {\"a\": 1}'\nX = 1\nT.format(text=X)", "Write a literal { or } twice"),
        ('T = "Sort: {text} }"\nX = 1\nT.format(text=X)', "Write a literal { or } twice"),
        ('T = "Sort: {text}"\nX = 2\nT.format(text=X)', "outside a.py:T"),
        ('T = "Sort: {text}"\r\nX = 1\r\nT.format(text=X)', "line ends included"),
        ('T = f"Sort: {text}"\nX = 1\nT.format(text=X)', "another kind of value"),
        ('T = "Sort: {text}" + open("x").read()\nX = 1\nT.format(text=X)', "outside a.py:T"),
        ('U = "Sort: {text}"\nX = 1\nU.format(text=X)', "removes a.py:T"),
        ('T = (\n    "Sort {{well}}: "\n    "{text}"\n)\nX = 1\nT.format(text=X)', None),
    ],
)
def test_an_edit_to_the_file_itself_is_held_to_the_same_rules(after, reason):
    before = b'T = "Sort: {text}"\nX = 1\nT.format(text=X)'
    problem = Prompts(["a.py:T"], lambda _: before, Row(CASE.columns)).problem(
        lambda _: before, lambda _: after.encode()
    )
    assert reason in problem if reason else problem is None
