import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepgain.errors import InputError
from keepgain.measures.command.reading.metric import Missing, Number, Unusable, other_metrics, read_number
from keepgain.study.command import Reading

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def read(text, to=None, folder=Path(), **keys):
    return read_number(Reading.model_validate(keys or {"metric": "t"}), text, text, folder, to)


@pytest.mark.parametrize(
    ("text", "to", "value", "unit"),
    [
        ("METRIC t=12ms", None, 12, "ms"),
        ("t: 85%", None, 85, "%"),
        ("t=1,234.5", None, 1234.5, ""),
        ("t = 1e-3", None, 0.001, ""),
        ("t: 1.2 s", "ms", 1200, "ms"),
        ("t: 900 ms", "s", 0.9, "s"),
        ("\x1b[1;32mt\x1b[0m: \x1b[33m7.5\x1b[0m ms\r\n", None, 7.5, "ms"),
        ("t: -0.25", None, -0.25, ""),
        ("t: \u22123", None, -3, ""),
        ("t: 0", "ms", 0, "ms"),
        ("t: 18 µs", "ns", 18000, "ns"),
        ("t: 2 GiB", "MiB", 2048, "MiB"),
        ("t: 1.5k", "", 1500, ""),
        ("t: 1.2 Mops/s", "Kops/s", 1200, "Kops/s"),
        ("t: 1.5 us/op", "ns/op", 1500, "ns/op"),
        ("t: 1m30.5s", None, 90.5, "s"),
        ("t: 1 min 30 s", None, 90, "s"),
        ("t: 1:02:03", None, 3723, "s"),
        ("t\t0m0.104s", None, 0.104, "s"),
        ("t 0.10", None, 0.1, ""),
        ('{"t": 3, "u": 4}', None, 3, ""),
        ("t=12,u=13", None, 12, ""),
        ("t=12 min=3 max=40", None, 12, ""),
        ("t: 12 errors in all.", None, 12, ""),
        ("Done, t: 12.", None, 12, ""),
        ("cost: 1\nt_2: 2\nwall-t: 3\nt: 4\nt: see above", None, 4, ""),
        ("t: 1 s\nt: 1000 ms", None, 1, "s"),
    ],
)
def test_number_forms(text, to, value, unit):
    assert read(text, to) == Number(value, unit)


@pytest.mark.parametrize(
    "value", ["nan", "-inf", "1e999", "12,5", "0,900", "1.234,5", "1.2.3", "0x1F", "1 234", "3/4", "0m1,104s", "fast"]
)
def test_unclear_numbers_are_refused_with_their_line(value):
    with pytest.raises(Unusable, match=f"METRIC t={value}"):
        read(f"METRIC t={value}\n")


@pytest.mark.parametrize(("text", "to"), [("t: 5 MB", "ms"), ("t: 5", "ms"), ("t: 5 s", ""), ("t: 5 ops/s", "s/op")])
def test_another_kind_of_unit_is_refused(text, to):
    with pytest.raises(Unusable, match="one kind of unit"):
        read(text, to)


def test_the_study_may_name_the_unit():
    assert read("t: 2 s", metric="t", unit="ms") == Number(2000, "ms")
    assert read("t: 2", "ms", metric="t", unit="ms") == Number(2, "ms")


@pytest.mark.parametrize(("text", "shown"), [("", "empty"), ("hello\nu: 3\n", "u: 3")])
def test_a_missing_metric_shows_the_output(text, shown):
    with pytest.raises(Missing, match=f"(?s){shown}.*METRIC t="):
        read(text)


def test_two_values_need_pick():
    text = "warm t: 9\rfinal t: 4\n"
    with pytest.raises(Unusable, match=r"(?s)warm t: 9.*final t: 4.*pick"):
        read(text)
    assert [read(text, metric="t", pick=pick).value for pick in ("first", "last")] == [9, 4]
    with pytest.raises(Unusable, match="finite"):
        read("t: 1\nt: nan", metric="t", pick="last")


@pytest.mark.parametrize(
    ("text", "pattern", "number"),
    [
        ("took 1,234.5 ms", r"took (\d+)", Number(1234.5, "ms")),
        ("took 1e-3", r"took ([\d.]+)", Number(0.001)),
        ("took 1.2 s", r"took ([\d.]+) m?s", Number(1.2, "s")),
        ("a\n12,345,6\n", r"^\d+,(\d+),", Number(345)),
        ("87.5\n", r"^[\d.]+$", Number(87.5)),
        ("0.0user 0:01.10elapsed", r"(\S+)elapsed", Number(1.1, "s")),
    ],
)
def test_a_pattern_gives_the_whole_number(text, pattern, number):
    assert read(text, regex=pattern) == number


@pytest.mark.parametrize("text", ["1,234 ms", "1.5 ms", "at -5 ms", "1e-3 ms"])
def test_a_pattern_that_cuts_a_number_is_refused(text):
    with pytest.raises(Unusable, match="only the end"):
        read(text, regex=r"(\d+) ms")


@pytest.mark.parametrize(
    "text",
    [
        '{"a": {"b": 2}}',
        '[12:00] go\n{\n "a": {\n  "b": 2\n }\n}\nbye',
        '{"x": 1}\n{"a": {"b": "2"}}\n',
        '{"a":\n{"b":2}}',
    ],
)
def test_json_among_other_output(text):
    assert read(text, json="a.b").value == 2


def test_a_bare_number_is_json():
    assert read("87.5\n", json="@").value == 87.5


def test_json_faults():
    for text in ('{"a": true}', '{"a": {"b": 1}}', '{"a": NaN}', '{"a": [1, 2]}', '{"a": 1' + "0" * 400 + "}"):
        with pytest.raises(Unusable):
            read(text, json="a")
    for text in ('{"b": 1}', '{"a": null}', '{"a": 1', "[" * 100_000):
        with pytest.raises(Missing):
            read(text, json="a")
    with pytest.raises(InputError, match="JMESPath"):
        read("{}", json="a[")


@pytest.mark.parametrize("expression", ["results[0].summary.time_wall_clock.mean", "results[0].mean"])
def test_hyperfine_2(expression):
    summary = {"time_wall_clock": {"unit": "second", "count": 2, "mean": 0.25, "median": 0.24}}
    text = json.dumps({"schema_version": 2, "results": [{"command": "x", "summary": summary}]}, indent=2)
    assert read(text, json=expression).value == 0.25


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_in_place_of_the_output(tmp_path, encoding):
    with pytest.raises(Missing, match=r"out\.json"):
        read("", folder=tmp_path, json="a", file="out.json")
    (tmp_path / "out.json").write_text('{\r\n"a": 5}', encoding)
    assert read('{"a": 1}', folder=tmp_path, json="a", file="out.json").value == 5


TOOLS = """\
Benchmark 1: ./sort big.txt
  Time (mean ± σ):     41.5 ms ±   1.0 ms    [User: 40.0 ms, System: 1.0 ms]
BenchmarkSort/small-8   \t 1000 \t 250.5 ns/op \t 16 B/op
BenchmarkSort/not_small-8   \t 10 \t 9000 ns/op
a_name_too_long_to_share_its_line
                        time:   [990.00 ns 1.0100 µs 1.0300 µs]
                        time:   [-2.0% -1.0% +0.5%]
Name (time in ms)     Min              Mean          OPS (Kops/s)
-----------------------------------------------------------------
test_sort_all     2,000.5 (2.0)     2,100.5 (2.1)     1.0 (1.0)
test_sort         1,000.5 (1.0)     1,001.5 (1.0)     2.0 (2.0)
-----------------------------------------------------------------
TOTAL      40     10    75%
"""  # noqa: RUF001


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("./sort big.txt", Number(41.5, "ms")),
        ("Benchmark 1", Number(41.5, "ms")),
        ("BenchmarkSort/small", Number(250.5, "ns/op")),
        ("small", Number(250.5, "ns/op")),
        ("a_name_too_long_to_share_its_line", Number(1.01, "µs")),
        ("test_sort", Number(1001.5, "ms")),
        ("TOTAL", Number(75, "%")),
    ],
)
def test_rows_of_benchmark_tools(name, number):
    assert read(TOOLS, metric=name) == number


@pytest.mark.parametrize(
    ("file", "keys", "number"),
    [
        ("hyperfine.txt", {"metric": "Benchmark 3"}, Number(854.8, "ms")),
        ("hyperfine.txt", {"regex": r"Time .*: +([\d.]+)", "pick": "last", "unit": "s"}, Number(0.8548, "s")),
        ("hyperfine.json", {"json": "results[0].mean"}, Number(0.10753446442370372)),
        ("pytest-benchmark.txt", {"metric": "test_game_1_000_000"}, Number(571684.6334, "us")),
        ("pytest-benchmark.txt", {"metric": "test_game"}, Number(754.3231, "us")),
        ("pytest-benchmark.json", {"json": "benchmarks[0].stats.mean"}, Number(2.408868133322941e-05)),
        ("go-bench.txt", {"metric": "mime_extension#02"}, Number(602.1, "ns/op")),
        ("go-bench.txt", {"regex": r"mime_extension#02\S*\s+\d+\s+([\d.]+) ns/op"}, Number(602.1, "ns/op")),
        ("criterion.txt", {"metric": "tracing_file"}, Number(18.019, "µs")),
        ("criterion.txt", {"metric": "file"}, Number(323.9, "ps")),
        ("coverage.txt", {"metric": "TOTAL"}, Number(87, "%")),
        ("coverage.txt", {"regex": r"TOTAL.*?(\d+)%"}, Number(87, "%")),
        ("autoresearch-run.log", {"metric": "val_bpb"}, Number(1.774935)),
    ],
)
def test_public_samples(shared, file, keys, number):
    assert read((shared / "samples/outputs" / file).read_bytes().decode(), **keys) == number


def test_other_metrics():
    text = "METRIC a=1\nMETRIC b=nan\n say METRIC c=3\nMETRIC a=2\r\nMETRIC d.µ=1,000ms\n"
    assert other_metrics(text) == {"a": 2, "d.µ": 1000}
    assert len(other_metrics("".join(f"METRIC m{n}=1\n" for n in range(500)))) == 32


def test_messages_stay_short_on_huge_output():
    for text in ("x" * 5_000_000, "t: 1 " * 10 + "t: 2 " * 1_000_000):
        with pytest.raises((Missing, Unusable)) as caught:
            read(text)
        assert len(str(caught.value)) < 1000


@seeded
@given(st.floats(-1e15, 1e15), st.sampled_from(["r", ",.3f", "e", "_.1f"]), st.sampled_from(["", "ms", " s", "%"]))
def test_any_printed_number_reads_back(value, form, unit):
    printed = repr(value) if form == "r" else format(value, form)
    assert read(f"t: {printed}{unit}\n") == Number(float(printed.replace(",", "")), unit.strip())


@seeded
@given(st.text(alphabet='0123456789.,:e-+ msh%/\n"{}[]t=\x1b', max_size=24))
def test_any_text_gives_a_finite_number_or_a_known_error(text):
    for keys in ({"metric": "t"}, {"regex": "t: (.*)"}, {"json": "t"}):
        try:
            assert abs(read(f"t: {text}\n{text}", **keys).value) < float("inf")
        except (Missing, Unusable) as error:
            assert str(error)


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("====== 2 failed, 40 passed in 0.63s ======", "passed", 40),
        ("test result: FAILED. 7 passed; 1 failed; 0 ignored", "passed", 7),
        ("  12 passing (30ms)\n  3 failing", "passing", 12),
        ("5 passed\npassed: 9", "passed", 9),
    ],
)
def test_a_count_of_passing_tests_may_stand_before_its_name(text, name, value):
    assert read(text, metric=name) == Number(value, "")


@pytest.mark.parametrize(("text", "name"), [("3/40 passed", "passed"), ("loaded in 12 ms", "ms")])
def test_no_other_number_before_a_name_is_taken(text, name):
    with pytest.raises(Missing):
        read(text, metric=name)
