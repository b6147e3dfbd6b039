"""Whole numbers from patterns, and every benchmark of a tool."""

import json
from pathlib import Path

import pytest

from keepgain.measures.command.reading.metric import Missing, Number, Unusable, read_all, read_number
from keepgain.measures.command.reading.numbers import better
from keepgain.study.command import Reading


def read(text, to=None, **keys):
    return read_number(Reading.model_validate(keys), text, text, Path(), to)


def every(text, units=None, **keys):
    found = read_all(Reading.model_validate(keys), text, Path(), units or {})
    return {name: (number.value, number.unit) for name, number in found.items()}


TABLE = """\
Name (time in ms)     Min              Mean          OPS (Kops/s)  Rounds
-------------------------------------------------------------------------
test_a[x (1, 2)]  2,000.5 (2.0)     2,100.5 (2.1)     1.5 (1.0)         7
test_b            1,000.5 (1.0)     1,001.5 (>1000.0) 2.0 (2.0)         9
-------------------------------------------------------------------------
"""


@pytest.mark.parametrize(
    ("text", "pattern", "number"),
    [
        ("sort  900±8μs", r"sort\s+(\S+)", Number(900, "μs")),
        ("sort  120±1ms", r"sort\s+([\d.]+)±", Number(120, "ms")),
        ("t (1.5 +/- 0.2) s", r"t \(([\d.]+)", Number(1.5, "s")),
        ("t 1.52(3) ms", r"t ([\d.]+)", Number(1.52, "ms")),
        ("t 53.8 ± 1.2%", r"t ([\d.]+)", Number(53.8)),
        ("t 900-950us", r"t (\d+)", Number(900, "us")),
        ("t 900 [us]", r"t (\d+)", Number(900, "us")),
        ("t | 900 | us", r"t \| (\d+) \| (\w+)", Number(900, "us")),
        ("time (ms): 900", r"time.*: (\d+)", Number(900, "ms")),
        ("took 1.9 s", r"took (\d+)\.\d+", Number(1.9, "s")),
        ("took 1,234 ms", r"took (\d+).*ms", Number(1234, "ms")),
        ("took 1,234 ms", r"took (\d+),\d+", Number(1234, "ms")),
        ("took 1.5e-3 in all", r"took ([\d.]+).*all", Number(0.0015)),
        ("real 1m2.5s", r"real \d+m([\d.]+)s", Number(62.5, "s")),
        ("real 1m2.5s", r"real (\d+)m", Number(62.5, "s")),
        ("1:02.50elapsed", r":([\d.]+)elapsed", Number(62.5, "s")),
        ("1.2 million rows", r"([\d.]+)", Number(1.2, "million")),
        ("12,345", r"^(\d+),", Number(12)),
        ("3/4 passed", r"(\d+)/\d+", Number(3)),
        ("run-5", r"run.(\d+)", Number(5)),
        ("time....5", r"time\D+(\d+)", Number(5)),
        (TABLE, r"test_b +\S+ \S+ +(\S+)", Number(1001.5, "ms")),
        (TABLE, r"test_b.* ([\d.]+) \(2.0\)", Number(2, "Kops/s")),
        (TABLE, r"test_b.* (\d+)$", Number(9)),
    ],
)
def test_a_pattern_is_read_whole_with_its_unit(text, pattern, number):
    assert read(text, regex=pattern) == number


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("loss -0.5", r"loss\D+([\d.]+)"),
        ("took 1,234 ms", r"took.*?(\d+) ms"),
        ("took 1,234 ms", r"took \d+,(\d+)"),
        ("loss 1e-3", r"loss.*?(\d+)$"),
        ("loss .5", r"loss\D+(\d+)"),
    ],
)
def test_a_pattern_that_skips_the_start_of_a_number_is_refused(text, pattern):
    with pytest.raises(Unusable, match="only the end"):
        read(text, regex=pattern)


def test_a_unit_after_the_error_is_converted():
    assert read("t: 120±1ms", "μs", metric="t") == Number(120_000, "μs")
    assert read("t: 120±1ms", "", metric="t") == Number(120)  # a stored run whose baseline was read without it


def test_the_program_time_answers_to_the_shells_names():
    text = "0.25user 0.01system 1:00.10elapsed 2%CPU (0avgtext+0avgdata 1684maxresident)k\n"
    assert [read(text, metric=name).value for name in ("real", "user", "sys")] == [60.1, 0.25, 0.01]


ASV = """\
[ 0.00%] ·· Benchmarking existing-py
[16.67%] ··· b.P.time_two                                                    ok
[16.67%] ··· ==== ========= =========
             --            k
             ---- -------------------
              n       a         b
             ==== ========= =========
              1    257±1ns     n/a
              10   144±2ns   1.5±2μs
             ==== ========= =========

[33.33%] ··· b.Q.time_one                                                    ok
[33.33%] ··· ==== =========
              n
             ---- ---------
              1    145±1ns
             ==== =========

[50.00%] ··· Running (b.Suite.time_sort--).
[66.67%] ··· b.Suite.time_sort                                         30.3±2μs
"""
VITEST = """\
 ✓ a.bench.js > sort
     name                hz     min     max    mean     p75     p99    p995    p999      rme  samples
   · normal 1  2,000,000.00  0.0003  1.4258  0.0005  0.0004  0.0010  0.0037  0.0045  ±10.71%    58820
   · slow          1,250.00  0.6982  1.0026  0.8000  0.7909  1.0026  1.0026  1.0026   ±2.94%       39   slowest

 ✓ a.bench.js > other 343ms
     name    hz     min     max    mean     p75     p99    p995    p999     rme  samples
   · slow  0.50  1,990.1  2,010.0  2,000.0  2,000.1  2,000.1  2,000.1  2,000.3  ±1.35%   10
"""
GO = """\
pkg: example.com/a
BenchmarkParse-8   \t 1000 \t 250 ns/op \t 16 B/op
BenchmarkParse-8   \t 1000 \t 900 ns/op \t 16 B/op
BenchmarkParse-8   \t 1000 \t 260 ns/op \t 16 B/op
pkg: example.com/b
BenchmarkParse-8   \t 10 \t 9000 ns/op
BenchmarkLex/size-100-8   \t 10 \t 12.5 ns/op
"""
DIVAN = """\
text         fastest       │ slowest       │ median        │ mean          │ samples │ iters
├─ lex       1.1 ms        │ 3 ms          │ 1.5 ms        │ 1.6 ms        │ 5       │ 5
│            3.1 MB/s      │ 2 MB/s        │ 2.8 MB/s      │ 2.7 MB/s      │         │
╰─ parse                   │               │               │               │         │
   ╰─ 10     2 µs          │ 9 µs          │ 4 µs          │ 5 µs          │ 100     │ 100
"""
TINYBENCH = """\
│ (index) │ Task name │ Latency avg (ns) │ Samples │
├─────────┼───────────┼──────────────────┼─────────┤
│ 0       │ 'a b'     │ '53.87 ± 1.28%'  │ 371244  │
"""
GOOGLE = """\
Benchmark             Time             CPU   Iterations
-------------------------------------------------------
BM_Copy/8          10.5 ns         10.4 ns     66000000 bytes_per_second=1G/s
BM_Copy/8_stddev   0.10 ns         0.10 ns            3
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TABLE, {"test_a[x (1, 2)]": (2100.5, "ms"), "test_b": (1001.5, "ms")}),
        (
            ASV,
            {
                "b.P.time_two(1, a)": (257, "ns"),
                "b.P.time_two(10, a)": (144, "ns"),
                "b.P.time_two(10, b)": (1.5, "μs"),
                "b.Q.time_one(1)": (145, "ns"),
                "b.Suite.time_sort": (30.3, "μs"),
            },
        ),
        (
            VITEST,
            {
                "normal 1": (0.0005, "ms"),
                "a.bench.js > sort > slow": (0.8, "ms"),
                "a.bench.js > other > slow": (2000, "ms"),
            },
        ),
        (
            GO,
            {
                "example.com/a > BenchmarkParse": (260, "ns/op"),
                "example.com/b > BenchmarkParse": (9000, "ns/op"),
                "BenchmarkLex/size-100": (12.5, "ns/op"),
            },
        ),
        (DIVAN, {"lex": (1.5, "ms"), "parse/10": (4, "µs")}),
        (TINYBENCH, {"a b": (53.87, "ns")}),
        (GOOGLE, {"BM_Copy/8": (10.5, "ns")}),
        ("test a::b ... bench:   1,234.50 ns/iter (+/- 5)\ntest c ... ignored", {"a::b": (1234.5, "ns/iter")}),
        ("Re#test x 32,788 ops/sec ±3.74% (5 runs sampled)", {"Re#test": (32788, "ops/sec")}),
        ("benchmark  avg (min … max) p75\nmi ta     207.50 ns/iter 279.24 ns  █", {"mi ta": (207.5, "ns/iter")}),
        ("....\nsort it: Mean +- std dev: 1.2 ms +- 0.1 ms", {"sort it": (1.2, "ms")}),
        ("METRIC a=1ms\nMETRIC b=2\nc: 3", {"a": (1, "ms"), "b": (2, "")}),
    ],
)
def test_every_benchmark_is_read_and_answers_to_its_name(text, expected):
    assert every(text) == expected
    for name, number in expected.items():
        assert read(text, metric=name) == Number(*number)


def test_every_benchmark_of_a_json_report():
    report = {"benchmarks": [{"fullname": "t.py::a", "stats": {"mean": 2e-5}}, {"odd": 1}]}
    assert every(json.dumps(report)) == {"t.py::a": (2e-5, "s")}


def test_each_keeps_the_unit_of_its_baseline():
    assert every("METRIC a=1s\nMETRIC b=2s", {"a": "ms"}) == {"a": (1000, "ms"), "b": (2, "s")}


def test_a_benchmark_with_no_clear_number_is_refused():
    for text in ("METRIC a=1\nMETRIC a=2", "METRIC a=nan\nMETRIC b=1", ASV.replace("145±1ns", " failed")):
        with pytest.raises(Unusable):
            every(text)
    assert every("METRIC a=1\nMETRIC a=2", pick="last") == {"a": (2, "")}
    assert read_all(Reading(), "METRIC a=nan\nMETRIC b=1", Path(), strict=False) == {"b": Number(1)}
    with pytest.raises(Missing, match="all done"):
        every("all done")


def test_a_wrong_name_is_answered_with_the_right_ones():
    with pytest.raises(Missing, match="`test_b`"):
        read(TABLE, metric="test_c")


@pytest.mark.parametrize(
    ("file", "count", "name", "number"),
    [
        ("hyperfine.txt", 3, "fd -u '[0-9]\\.jpg$' ~", (854.8, "ms")),
        ("pytest-benchmark.txt", 3, "test_game_1_000_000", (571684.6334, "us")),
        ("go-bench.txt", 6, "Benchmark_Utils_GetOffer/mime_extension#02", (602.1, "ns/op")),
        ("criterion.txt", 5, "benchmark: name with spaces", (20.93, "ns")),
    ],
)
def test_public_samples(shared, file, count, name, number):
    found = every((shared / "samples/outputs" / file).read_text())
    assert (len(found), found[name]) == (count, number)


def test_a_unit_may_tell_which_way_is_better():
    units = ("ms", "ns/op", "MB", "ops/sec", "MB/s", "", "%")
    assert list(map(better, units)) == ["lower", "lower", "lower", "higher", "higher", None, None]
