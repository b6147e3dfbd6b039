import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepgain.encoding import verbatim
from keepgain.proposers.search.values import find

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def put(text, name, value, regex=None):
    (spot,) = find(text, name, regex)
    return text[: spot.start] + spot.spell(value) + text[spot.end :]


@pytest.mark.parametrize(
    ("template", "old", "value", "new"),
    [
        ("N = @  # N = 3 was slow\nrun(N=N)\nif N == 4: pass\nMIN_N = 5\n", "10", 7, "7"),
        ("# N = 1\nN: int = @\nf(a, N=2)\nself.N = 4", "1_000", 7, "7"),
        ("N = @ # tokens\n", "2**19", 1024, "1024"),
        ("def f(a, N=@):\n", "3", 4, "4"),
        ("def f(a, N: int = @):\n", "3", 4, "4"),
        ("N = @\r\n", "True", False, "False"),
        ("pub const N: usize = @;\n", "64usize", 8, "8usize"),
        ("static const float N = @; /* x */\n", "0.5f", 0.25, "0.25f"),
        ("#define N @\n", "0x10", 32, "32"),
        ("const N int = @\n", "3", 4, "4"),
        ("\tN := @ // go\n", "-3", 4, "4"),
        ("N ?= @\n", "-O2", "-O3", "-O3"),
        ("export N=@\n", "1", False, "0"),
        ("N: @\n", "3e-4", 1e-05, "1.0e-05"),
        ("N: @\n", "yes", False, "no"),
        ("N = @\n", "ON", False, "OFF"),
        ("N: @\n", "200ms", 50, "50ms"),
        ("N: @\n", "gpt-small", "gpt-large", "gpt-large"),
        ('{"M": 1, "N": @, "O": 2}', "false", True, "true"),
        ('{"N": "@"}', "a", 'b"c', 'b\\"c'),
        ("N = '@'", "a", "it's", "it\\'s"),
        ('N = "@"', "10", 20, "20"),
        ("train --N @ --M 3\n", "1", 2, "2"),
        ("train --N=@ \\\n", "1", 2, "2"),
        ('db.execute("PRAGMA N = @")', "WAL", "OFF", "OFF"),
    ],
)
def test_a_value_is_rewritten_in_the_style_of_its_file(template, old, value, new):
    assert put(template.replace("@", old), "N", value) == template.replace("@", new)


@pytest.mark.parametrize(
    "template",
    [
        "[a]\nn = 1\n[b]\nn = @\n[c]\nn = 3\n",
        "a:\n  n: 1\nb:\n  x: 0\n\n  n: @\nc:\n  n: 3\n",
        '{\n "a": {\n  "n": 1\n },\n "b": {\n  "n": @\n },\n "c": {"n": 3}\n}',
        "a.n = 1\nb.n = @\n",
        "[a]\rn = 1\r[b]\rn = @\r",
        "[tool.a]\nn = 1\n[tool.b]\nn = @\n",
    ],
)
def test_a_section_tells_values_apart(template):
    assert put(template.replace("@", "2"), "b.n", 9) == template.replace("@", "9")


def test_nested_sections():
    assert put("[a.b]\nn = 1\n[a.c]\nn = 2\n", "a.c.n", 9) == "[a.b]\nn = 1\n[a.c]\nn = 9\n"
    assert put("a:\n b:\n  n: 1\n c:\n  n: 2\n", "a.c.n", 9) == "a:\n b:\n  n: 1\n c:\n  n: 9\n"


@pytest.mark.parametrize(
    "text", ["N = compute(3)", "N = 2 * M", "N = 2 - M", "N = 1 if x else 2", "N = [1, 2]", "// N = 1", "N = 3 / 4"]
)
def test_part_of_an_expression_is_not_a_value(text):
    assert find(text, "N") == []


def test_a_pattern_finds_what_a_name_cannot():
    assert put("x.chunks(16).take(2)", "size", 4, r"chunks\((\d+)\)") == "x.chunks(4).take(2)"


@pytest.mark.parametrize(
    ("text", "number"), [("2**19", 524288), ("1 << 4", 16), ("0x10", 16), ("007", 7), ("1e3", 1e3)]
)
def test_numbers_are_read(text, number):
    value = find(f"N = {text}", "N")[0].number()
    assert (value, type(value)) == (number, type(number))


def test_a_huge_power_is_not_computed():
    assert find("N = 9**9**9", "N")[0].number() is None


@seeded
@given(st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf"]), st.binary(max_size=40))
def test_any_bytes_survive(mark, data):
    file = verbatim(mark + data)
    assert file.encode(file.text) == mark + data


@seeded
@given(st.integers(-(10**12), 10**12) | st.floats(allow_nan=False, allow_infinity=False))
def test_any_written_number_reads_back(value):
    assert find(put("N = 1  # x\n", "N", value), "N")[0].number() == value
