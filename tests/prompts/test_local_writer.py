"""Constrained writing, on a model that is no more than a table of scores."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepgain.models import label_schema, object_schema
from keepgain.models.local import provider as local
from keepgain.models.local.writer import CutOff, UnknownSchema, Writer
from keepgain.models.schema import parse_answer

PIECES = ["", '{"', '"}', '",', "card", "_arrival", "12", " -", "\\u", "é", "\n", "\t", *map(chr, range(32, 127))]


class Vocabulary:
    ends = frozenset([0])

    def encode(self, text):
        tokens = []
        while text:
            piece = max((piece for piece in PIECES[1:] if text.startswith(piece)), key=len, default=None)
            tokens.append(PIECES.index(piece or "?"))
            text = text[len(piece or "?") :]
        return tokens

    def decode(self, tokens):
        return "".join(PIECES[token] for token in tokens)


def write(schema, score, limit=3000, **options):
    """The text, and how many times the model was asked."""
    writer = Writer(Vocabulary(), limit, **options)
    writing, scores, passes = writer.write(schema), None, 0
    try:
        while True:
            scores = score(writing.send(scores))
            passes += 1
    except StopIteration:
        return writer.text, passes


def wanting(text):
    wanted = [*Vocabulary().encode(text), 0]
    return lambda tokens: np.eye(len(PIECES))[wanted[min(len(tokens), len(wanted) - 1)]]


@pytest.mark.parametrize(("label", "passes"), [("top", 1), ("card", 2), ("card_arrival", 2)])
def test_the_model_is_asked_only_where_labels_part(label, passes):
    text = json.dumps({"label": label})
    assert write(label_schema(["card", "card_arrival", "top"]), wanting(text)) == (text, passes)


def test_a_model_that_keeps_to_the_schema_gets_what_it_wants():
    value = {"why": 'a "b"\n```\\', "n": -120, "x": 0.5, "ok": False, "tags": ["a", "b"], "none": [], "maybe": None}
    string, strings = {"type": "string"}, {"type": "array", "items": {"type": "string"}}
    kinds = [string, {"type": "integer"}, {"type": "number"}, {"type": "boolean"}, strings, strings]
    schema = object_schema(**dict(zip(value, [*kinds, {"type": ["string", "null"]}], strict=True)))
    assert json.loads(write(schema, wanting(json.dumps(value)))[0]) == value


LEAVES = st.sampled_from([{"type": kind} for kind in ("string", "integer", "number", "boolean", "null")])
SCHEMAS = st.recursive(
    LEAVES | st.lists(st.text('ab"é', max_size=3), min_size=1, max_size=3).map(lambda x: {"type": "string", "enum": x}),
    lambda inner: (
        inner.map(lambda items: {"type": "array", "items": items, "maxItems": 2})
        | st.dictionaries(st.sampled_from("abc"), inner, max_size=2).map(lambda parts: object_schema(**parts))
    ),
    max_leaves=3,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(SCHEMAS, st.integers(0, 999))
def test_a_model_that_babbles_still_keeps_to_the_schema(inner, seed):
    random, schema = np.random.default_rng(seed), object_schema(value=inner)
    awkward = np.array([1.5 * (piece[:1] in ("\\", '"', "\n")) for piece in PIECES])
    text, _ = write(schema, lambda _: random.normal(size=len(PIECES)) + awkward)
    assert "value" in parse_answer(text, schema)


def test_free_text_ends_or_is_cut_off():
    assert write(None, wanting("Hello."))[0] == "Hello."
    with pytest.raises(CutOff):
        write(None, wanting("Hello."), limit=3)


def test_sampling_follows_its_seed():
    schema = label_schema(list("abcdefgh"))
    texts = [write(schema, lambda _: np.zeros(len(PIECES)), temperature=1, seed=seed)[0] for seed in (1, 2, 3, 1)]
    assert texts[0] == texts[3] and len(set(texts)) > 1


def test_a_schema_that_cannot_be_written_is_refused():
    with pytest.raises(UnknownSchema):
        write(object_schema(a={"$ref": "#/b"}), wanting(""))


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    from keepgain.demo import prompt
    from keepgain.errors import InputError

    monkeypatch.setattr(local, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"needs torch and transformers.*\.\[local\]"):
        prompt.create(tmp_path / "demo")
    assert not (tmp_path / "demo").exists()
