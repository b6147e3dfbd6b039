"""Both proposers for text, through whole runs against a scripted model."""

import json
import re

import pytest
from support.server import Say, Server

import keepgain

TOPICS = {"alpha": "invoice", "beta": "password", "gamma": "parcel"}
CASES = [(f"my {word} number {n} is wrong", label) for label, word in TOPICS.items() for n in range(30)]
PROMPT = "Sort the message.\nLabels: alpha, beta, gamma\n"
STUDY = """
editable = ["prompt.txt"]
[measure]
cases = "cases.csv"
input = "text"
expected = "label"
model = "target"
development = 18
validation = 24
heldout = 18
{measure}
[proposer]
{proposer}
[budget]
experiments = {experiments}
"""


def run(project, server, proposer, experiments, *, prompt=PROMPT, measure="", more="", cases=CASES):
    study = STUDY.format(proposer=proposer, experiments=experiments, measure=measure)
    rows = "text,label\n" + "".join(f"{text},{label}\n" for text, label in cases)
    project.write({"keepgain.toml": study + more + server.table(), "prompt.txt": prompt, "cases.csv": rows})
    return keepgain.run(project.root)


def prompts(server):
    return list(dict.fromkeys(call.system for call in server.calls if not editing(call)))


def editing(call):
    return "old" in (call.schema or {}).get("properties", {})


def asked(server):
    return [call for call in server.calls if editing(call)]


def truth(call):
    return next(label for label, word in TOPICS.items() if word in call.user)


def from_examples(needed):
    """A model that knows a label once it has seen so many examples of it."""

    def script(call):
        label = truth(call)
        return {"label": label if call.system.count(f'{{"label": "{label}"}}') >= needed[label] else "alpha"}

    return script


def with_edits(*edits, knows=lambda call: TOPICS[truth(call)] in call.system):
    """A model that knows a label once the prompt names its word, and that proposes these edits in turn."""
    queue = list(edits)

    def script(call):
        if not editing(call):
            return {"label": truth(call) if knows(call) else "alpha"}
        edit = queue.pop(0)
        blank = {name: [] if name == "ideas" else "" for name in call.schema["properties"]}
        return blank | edit if isinstance(edit, dict) else edit

    return script


def test_examples_begin_with_every_label_and_go_on_with_the_failures(project):
    with Server(from_examples({"alpha": 0, "beta": 1, "gamma": 4})) as server:
        result = run(project, server, 'kind = "examples"', 5)
    first, second = result.experiments
    assert (first.hypothesis, first.verdict) == ("Show 6 typical examples of 3 labels", "keep")
    assert (second.hypothesis, second.verdict) == ("Add 2 examples like the cases that fail (gamma)", "keep")
    assert result.outcome.verdict == "confirmed" and result.outcome.best == 1
    best = prompts(server)[-1]
    assert best.startswith(PROMPT + "\nExamples:\n\nmy ") and best.count("Examples:") == 1
    held_out = {call.user for call in server.calls if call.system == best} - {
        call.user for call in server.calls if call.system == prompts(server)[1]
    }
    assert len(held_out) == 18 and not any(text in best for text in held_out)


@pytest.mark.slow
def test_examples_never_repeat_a_candidate_and_stay_within_their_caps(project):
    with Server(from_examples({"alpha": 0, "beta": 99, "gamma": 99})) as server:
        result = run(project, server, 'kind = "examples"\nmax_examples = 4', 5, measure="max_chars = 230")
    assert [experiment.verdict for experiment in result.experiments] == ["noise"] * 5
    assert len(prompts(server)) == 6
    assert all(len(prompt) <= 230 and prompt.count('{"label"') <= 4 for prompt in prompts(server))


def test_examples_stop_with_a_reason_when_none_fits(project):
    with Server() as server:
        result = run(project, server, 'kind = "examples"', 5, measure="max_chars = 60")
    assert result.stop == "proposer" and not result.experiments


def test_a_pattern_is_never_shown_as_an_answer(project):
    def script(call):
        return "ticket 7" if "invoice" in call.user or "Output: ticket 7" in call.system else "no idea"

    with Server(script) as server:
        cases = [(text, r"ticket \d") for text, _ in CASES]
        result = run(project, server, 'kind = "examples"', 1, measure='grader = "regex"', cases=cases)
    assert result.outcome.verdict == "confirmed"
    assert re.search(r"Input: my invoice .*\nOutput: ticket 7", prompts(server)[-1])
    assert "\\d" not in prompts(server)[-1]


def test_examples_need_cases(project):
    study = 'editable = ["a.txt"]\n[measure]\ncommand = "echo 1"\n[proposer]\nkind = "examples"\n'
    project.write({"keepgain.toml": study, "a.txt": "a"})
    assert "cases" in project.run("check", status=2).text


@pytest.mark.slow
def test_an_edit_is_made_from_development_failures_and_what_earlier_edits_moved(project):
    fenced = "beta is about a password, as in:\n````\n```json\n{}\n```\n````"
    script = with_edits(
        {"new": "Be careful.", "hypothesis": "ask for care"},
        {"new": fenced, "hypothesis": "explain beta", "ideas": ["explain gamma"]},
        {"old": "Sort  the\nmessage.", "new": "Sort it. A parcel is gamma.", "hypothesis": "explain gamma"},
    )
    with Server(script) as server:
        result = run(project, server, 'kind = "model"', 5)
    assert [experiment.verdict for experiment in result.experiments] == ["noise", "keep", "keep"]
    assert prompts(server)[-1] == f"Sort it. A parcel is gamma.\nLabels: alpha, beta, gamma\n{fenced}\n"
    first, second, third = (call.user for call in asked(server))
    assert "beta taken for alpha" in first and "my password number" in first
    assert "ask for care" in second
    assert "experiment 2 (keep)" in third and "fixed" in third and "explain gamma" in third
    assert len({text for text, _ in CASES for brief in (first, second, third) if text in brief}) <= 18


@pytest.mark.slow
def test_a_cut_off_reply_never_becomes_the_prompt(project):
    whole = json.dumps({"diagnosis": "", "old": "", "new": "Let me think", "hypothesis": "", "ideas": []})
    with Server(with_edits(*[Say(whole, ending="cut"), Say(whole[:50])] * 3)) as server:
        result = run(project, server, 'kind = "model"', 9)
    assert result.stop == "proposer" and [experiment.verdict for experiment in result.experiments] == ["crash"] * 3
    assert prompts(server) == [PROMPT]


@pytest.mark.parametrize(
    ("edit", "told"),
    [
        ({"old": "Never written", "new": "x"}, "is not in the text"),
        ({"old": "ma", "new": "ma"}, "changes nothing"),
        ({"new": "x" * 7000}, "over the size cap"),
    ],
)
def test_an_edit_that_does_not_apply_is_sent_back_once_and_never_measured(project, edit, told):
    with Server(with_edits(edit, edit)) as server:
        (experiment,) = run(project, server, 'kind = "model"', 1).experiments
    assert told in asked(server)[1].user and told in experiment.decision.reason
    assert experiment.measurements == 0


@pytest.mark.slow
def test_a_dropped_edit_that_wins_some_cases_is_built_on(project):
    def knows(call):
        return "password" in call.system if truth(call) == "beta" else False

    edits = with_edits(
        {"new": "A password is beta."}, {"new": "Be careful."}, {"new": "An invoice is alpha."}, knows=knows
    )

    def script(call):
        spoilt = not editing(call) and truth(call) == "alpha" and "password" in call.system
        return {"label": "beta"} if spoilt and "invoice" not in call.system else edits(call)

    with Server(script) as server:
        result = run(project, server, 'kind = "model"', 3)
    assert result.experiments[0].verdict != "keep" and result.experiments[2].verdict == "keep"
    assert "Build on experiment 1" in asked(server)[2].user and "mend what it broke" in asked(server)[2].user
    assert prompts(server)[-1] == PROMPT + "A password is beta.\nAn invoice is alpha.\n"


@pytest.mark.slow
def test_two_near_misses_are_combined_without_a_call(project):
    """Each edit fixes a label of the development cases, and only both together help on the others."""
    rows = [(f"{text},{label}", "development" if n % 30 < 6 else "") for n, (text, label) in enumerate(CASES)]
    seen = {text for n, (text, _) in enumerate(CASES) if n % 30 < 6}

    def knows(call):
        both = "password" in call.system and "parcel" in call.system
        return both or (call.user in seen and TOPICS[truth(call)] in call.system)

    with Server(with_edits({"new": "A password is beta."}, {"new": "A parcel is gamma."}, knows=knows)) as server:
        study = STUDY.format(proposer='kind = "model"', experiments=3, measure='split = "split"') + server.table()
        cases = "text,label,split\n" + "".join(f"{row},{split}\n" for row, split in rows)
        project.write({"keepgain.toml": study, "prompt.txt": PROMPT, "cases.csv": cases})
        result = keepgain.run(project.root)
    assert [experiment.verdict for experiment in result.experiments] == ["noise", "noise", "keep"]
    assert result.experiments[2].hypothesis.startswith("Combine experiments 1 and 2") and len(asked(server)) == 2


@pytest.mark.slow
def test_the_template_can_be_replaced_and_a_long_text_is_clipped(project):
    project.write({"mine/text_edit.md.j2": "Mend this: {{ files['prompt.txt'] }}"})
    with Server(with_edits({"new": "A password is beta."})) as server:
        long = PROMPT + "Mind the rules.\n" * 400
        more = '[brief]\ntemplates = "mine"\n'
        run(project, server, 'kind = "model"\ncontext_tokens = 500', 1, prompt=long, more=more)
    assert asked(server)[0].user.startswith("Mend this: Sort the message.") and len(asked(server)[0].user) < 2500
    assert prompts(server)[-1] == long + "A password is beta.\n"
