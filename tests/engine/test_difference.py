import pytest

from keepgain.measures.difference import first_difference


@pytest.mark.parametrize(
    ("expected", "found", "tolerance", "where"),
    [
        (b"a\nb\n", b"a\nb\n", None, None),
        (b"a\nb\n", b"a\nb", None, "line 2"),
        (b"a\n", b"a\r\n", None, "line 1"),
        (b"a\n", b"a\nmore\n", None, "line 2"),
        (b"a\n", b"", None, "line 1"),
        (b"1.0\n", b"1.00\n", None, "line 1"),
        ("é\n".encode(), "è\n".encode(), None, "line 1"),
        (b"ok\n\xfe", b"ok\n\xff", None, "byte 4"),
        (b"x\n" * 100_000 + b"1", b"x\n" * 100_000 + b"2", None, "line 100,001"),
        (b"x=0.30000000000000004, y=1e-17\n", b"x=0.3, y=-2E-17\n", 1e-9, None),
        (b"[0.5,2]\n[3.0]\n", b"[0.50001,2.0]\n[3.1]\n", 1e-3, "line 2"),
        (b"1000 ms\n", b"1009 ms\n", "1%", None),
        (b"1000 ms\n", b"1011 ms\n", "1%", "line 1"),
        (b"1.0 ms\n", b"1.0 us\n", "1%", "line 1"),
        (b"1.0\n2.0\n", b"1.0\n", 0.5, "line 2"),
        (b"1.0\n", b"nan\n", 1e9, "line 1"),
        (b"nan inf 1e999\n0.1", b"nan inf 1e999\n0.10", 1e-9, None),
        (b"1e999\n", b"2e999\n", "1%", "line 1"),
        (b"9007199254740993\n", b"9007199254740992\n", 0.5, "line 1"),
        (b"id a1000\n", b"id a1001\n", "1%", "line 1"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_where_two_outputs_first_differ(expected, found, tolerance, where):
    difference = first_difference(expected, found, tolerance)
    assert (difference and difference.where) == where


def test_a_long_line_is_shown_around_the_difference():
    difference = first_difference(b"head\n" + b"." * 5000 + b"cat" + b"." * 5000, b"head\n" + b"." * 5000 + b"dog")
    assert "cat" in difference.expected
    assert difference.found.endswith("dog'")
    assert len(difference.expected) < 80
    assert difference.excerpt.startswith("  head\n- ")


def test_a_key_is_taken_out_before_the_line_is_cut():
    key = "sk-" + "0123456789" * 10
    difference = first_difference(f"a {key}".encode(), f"b {key}".encode(), None, lambda text: text.replace(key, "*"))
    assert "0123" not in f"{difference}"
