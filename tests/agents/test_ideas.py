import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepgain.engine.ideas import MAX_TRIED, record_tried
from keepgain.errors import InputError
from keepgain.store.ideas import FROM_LEDGER, MAX_BYTES, TRIED, add, parse, read_ideas, update_ideas
from keepgain.store.layout import StateFolder
from keepgain.store.records import Decision, Experiment
from keepgain.store.state import RunState

CLEAN = "## Tried\n- old: slow\n\n## Next ideas\n- Batch the inserts\n- Cache the café\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "ideas.md"


def decide(file, n, hypothesis, verdict="discard", **data):
    site = SimpleNamespace(folder=StateFolder(file.parent), study=SimpleNamespace(hidden=[]))
    experiment = Experiment(n, "p", "x", "", {}, hypothesis, "c", data=data, decision=Decision(verdict, "slower"))
    record_tried(site, RunState(id="r", experiments=[experiment]), experiment)
    return read_ideas(file)


def test_the_stored_format_opens():
    ideas = read_ideas(Path(__file__).parents[1] / "fixtures/formats/ideas.md")
    assert (ideas.next[0], len(ideas.tried)) == ("Batch the inserts", 1)


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(*change).encode() for change in [("\n", "\r\n"), ("\n", "\r"), ("\n", "  \n\n")]),
        *(CLEAN.replace("- ", bullet).encode() for bullet in ("* ", "1. ", "- [ ] ", "", "•\u00a0", "  - ")),
        CLEAN.replace("## Next ideas", "**NEXT IDEAS:**").rstrip().encode(),
        CLEAN.replace("the inserts", "the\n  inserts").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_is_saved(file, saved):
    file.write_bytes(saved)
    assert read_ideas(file).next == ["Batch the inserts", "Cache the café"]
    ideas = decide(file, 1, "batch the inserts → 100 a time")
    assert ideas.next == ["Cache the café"]
    assert ideas.tried == ["old: slow", "Batch the inserts: discard, slower (run r, experiment 1)"]


def test_the_owners_other_lines_stay(file):
    notes = "\n## Notes\nThe disk is slow.\n- not an idea\n"
    file.write_text(CLEAN + notes)
    assert decide(file, 1, "something else").next == ["Batch the inserts", "Cache the café"]
    assert file.read_text().endswith(notes)


def test_a_verdict_is_recorded_once(file):
    decide(file, 1, "a try")
    assert len(decide(file, 1, "a try").tried) == 1


def test_an_empty_list_is_refilled(file):
    from_ledger = decide(file, 1, "first").next
    assert len(from_ledger) == 3
    assert all(idea.endswith(FROM_LEDGER) for idea in from_ledger)
    assert decide(file, 2, "second", ideas=["First", "new one", "new one", "other"]).next == ["new one", "other"]


def test_a_flagged_keep_is_not_offered_to_take_further(file):
    kept = [
        Experiment(n, "p", "x", "", {}, name, "c", decision=Decision("keep", "", gain=gain, detail=detail))
        for n, name, gain, detail in [(1, "batch", 0.1, {}), (2, "cache", 0.9, {"cheats": ["it adds a cache"]})]
    ]
    site = SimpleNamespace(folder=StateFolder(file.parent), study=SimpleNamespace(hidden=[]))
    record_tried(site, RunState(id="r", experiments=kept, kept=kept), kept[1])
    assert read_ideas(file).next[0].startswith('Take further experiment 1, "batch"')


def test_only_keepgains_own_lines_are_trimmed(file):
    file.write_text("## Tried\n- mine: no\n" + "".join(f"- x: no (run q, experiment {n})\n" for n in range(300)))
    tried = decide(file, 1, "last").tried
    assert (tried[0], len(tried), tried[-1][:4]) == ("mine: no", MAX_TRIED + 1, "last")


def test_a_save_during_an_update_is_kept(file):
    file.write_text(CLEAN)

    def change(entries):
        if "late" not in file.read_text():
            file.write_text(CLEAN + "- late\n")
        add(entries, TRIED, "new: no")

    update_ideas(file, change)
    assert (read_ideas(file).next[-1], read_ideas(file).tried) == ("late", ["old: slow", "new: no"])


def test_a_write_to_the_replaced_file_is_recovered(file):
    file.write_text(CLEAN)
    with file.open("a") as handle:
        decide(file, 1, "Batch the inserts")
        handle.write("- slow writer\n")
    assert decide(file, 2, "other").next == ["Cache the café", "slow writer"]


def test_no_appended_line_is_lost_while_it_runs(file):
    decide(file, 1, "first")
    script = 'for i in $(seq 150); do echo "- idea $i" >> "$0"; sleep 0.002; done'
    owner, n = subprocess.Popen(["sh", "-c", script, file]), 1
    while owner.poll() is None:
        decide(file, n := n + 1, "unrelated")
    assert sorted(decide(file, n + 1, "unrelated").next) == sorted(f"idea {i}" for i in range(1, 151))


def test_a_huge_file_is_refused(file):
    file.write_text("x" * (MAX_BYTES + 1))
    with pytest.raises(InputError, match="Shorten"):
        read_ideas(file)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(["## Tried", "## Next ideas", "## Other", "- a", "  b", "", "- [x] c", "# T", "---"])))
def test_adding_an_item_loses_no_line(lines):
    entries = parse("\n".join([*lines, "end"]))
    add(entries, TRIED, "added")
    written = [line for entry in entries for line in entry.lines]
    remaining = iter(written)
    assert all(line in remaining for line in [*lines, "end"])
    assert (TRIED, "added") in [(entry.section, entry.text) for entry in parse("\n".join(written))]
