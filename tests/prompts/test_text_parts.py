import codecs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepgain.cases.case import Case
from keepgain.proposers.code.blocks import BadEdit
from keepgain.proposers.examples.block import ExampleBlock, written
from keepgain.proposers.examples.pool import Pool
from keepgain.proposers.text.file import TextFile
from keepgain.proposers.text.proposer import replaced
from keepgain.workspace.merge import carry_over

SEEDED = settings(derandomize=True, max_examples=100, deadline=None, database=None)
LINES = st.lists(st.sampled_from(["a", "b", "c", ""]), max_size=6).map(
    lambda lines: "".join(f"{x}\n" for x in ["t", *lines])
)


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.encode("cp1252"),
    ],
)
def test_a_prompt_is_written_back_as_it_was_saved(tmp_path, save):
    path = tmp_path / "prompt.txt"
    path.write_bytes(save("Sort the café's mail.\nBe brief.\n"))
    file = TextFile.open(path)
    assert file.text == "Sort the café's mail.\nBe brief.\n"
    file.write(file.text + "More.\n")
    assert path.read_bytes() == save("Sort the café's mail.\nBe brief.\nMore.\n")
    file.write(file.text + "日本語\n")
    assert TextFile.open(path).text == file.text + "日本語\n"


def test_an_added_rule_goes_above_the_examples():
    assert replaced("Sort.\n\nExamples:\n\na\n", "", "Rule.") == "Sort.\nRule.\n\nExamples:\n\na\n"


def test_an_ambiguous_passage_is_refused():
    with pytest.raises(BadEdit, match="occurs 2 times"):
        replaced("a b a", "a", "c")


def test_changes_are_carried_over_unless_they_clash():
    assert carry_over("a\nb\n", "a\nB\n", "A\nb\n") == "A\nB\n"
    assert carry_over("a", "a\nx\n", "a\ny") == "a\ny\nx"
    assert carry_over("a\nb\n", "a\nB\n", "a\nC\n") is None


@SEEDED
@given(LINES, LINES)
def test_carrying_over_is_exact_where_only_one_side_changed(before, after):
    assert carry_over(before, after, before) == carry_over(before, before, after) == after
    assert carry_over(before, after, after) == after


@SEEDED
@given(st.lists(st.text("ab \n{", min_size=1, max_size=8), max_size=6), st.booleans(), st.data())
def test_examples_are_found_again_and_removed_without_trace(inputs, label, data):
    texts = dict.fromkeys(f"x{text}x" for text in inputs)
    examples = {str(n): written(Case(str(n), text), "yes", label=label) for n, text in enumerate(texts)}
    chosen = data.draw(st.permutations(list(examples)))[:4]
    block = ExampleBlock(ExampleBlock("Sort.\n", examples).prompt(chosen), examples)
    assert block.cases == chosen and block.others == 0
    assert block.prompt([]) == "Sort.\n"


def test_examples_of_an_earlier_run_stay_and_count():
    earlier = 'Sort.\n\nExamples:\n\nold\n{"label": "a"}\n'
    block = ExampleBlock(earlier, {"1": written(Case("1", "new"), "b", label=True)})
    assert block.others == 1 and block.prompt(["1"]) == earlier + '\nnew\n{"label": "b"}\n'


def test_typical_examples_come_first_and_do_not_repeat_each_other():
    texts = ["lost my card", "lost my card today", "my card is lost", "wallet stolen", "stolen wallet help", "zebra"]
    cases = [Case(text, text, "lost") for text in texts]
    pool = Pool(cases, dict.fromkeys(texts, ""), by_label=True)
    first, second = pool.choose(2, dict.fromkeys(texts, 0.5))
    assert "card" in first and "wallet" in second
