"""Reasoning, ignored schemas, refused parts of a request and small contexts."""

import json

import pytest
from support.paying import labelling, open_model, open_receipts
from support.server import Fail, Say, Server
from support.tickets import Job, tickets

from keepgain.errors import Blocked, InputError
from keepgain.graders.judge import JudgeInput, judge
from keepgain.models import describe_adaptations, label_schema, limits
from keepgain.models import model as model_module
from keepgain.models.base import Reply
from keepgain.models.reasoning import without_reasoning
from keepgain.models.replies import interpret, parsed
from keepgain.skills.plan import SkillCheck
from keepgain.store.spend import read_spend, verify_receipts

BUG = {"label": "bug"}
APIS = ["responses", "chat", "anthropic"]
EDIT = "prompt.txt\n<<<<<<< SEARCH\n<think>\nfirst\n</think>\n=======\n</think>\n>>>>>>> REPLACE\n"


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>\nbilling?\n</think>\n\nbug", "bug"),
        ("\n<Thinking>billing?</Thinking>bug", "bug"),
        ("<think></think><reasoning>billing?</reasoning> bug", "bug"),
        ("[THINK]billing?[/THINK]bug", "bug"),
        ("<|channel>thought\nbilling?<channel|>bug", "bug"),
        ("It could be billing.\n</think>\n\nbug", "bug"),
        ("It could be billing.</think>bug", "bug"),
        ("The code strips <think> tags.\n</think>\nbug", "bug"),
        ("bug\n<think>or billing</think>", "bug"),
        ("Sure.\n<thinking>billing?</thinking>\nbug", "Sure.\nbug"),
        ("maybe billing </think> bug", "bug"),
        ("I will use a ```text fence.\n</think>\n```text\nbug\n```", "```text\nbug\n```"),
        ("<think>\nIt could be billing, or", ""),
        ("<think>billing</think>\n", ""),
        ('<think>It splits at "</think>", so billing</think>bug', "bug"),
        ("<think>\nDrop <think>x</think> blocks, billing\n</think>\nbug", "bug"),
        (f"<think>\nA draft:\n{EDIT}No.\n</think>\n{EDIT}", EDIT),
        (f"<think>\nYes.</think>\n{EDIT}", EDIT),
        (f"A draft:\n{EDIT}No.\n</think>\n{EDIT}", EDIT),
        (
            "<|channel|>analysis<|message|>billing?<|end|><|start|>assistant<|channel|>final<|message|>bug<|return|>",
            "bug",
        ),
        ("<|channel|>final <|constrain|>json<|message|>{}", "{}"),
        ("<|channel|>analysis<|message|>billing?", ""),
        ("analysisIt could be billing.assistantfinalbug", "bug"),
    ],
)
def test_reasoning_is_set_aside(text, answer):
    assert without_reasoning(text) == answer


@pytest.mark.parametrize(
    "text",
    [
        " bug\n",
        "analysis of the ticket",
        EDIT,
        "Reason inside <think></think> tags, then answer.",
        "Cut the reply at </think> and keep the rest.",
        "Models end with `</think>`.",
        "Cut it at </think> first.",
        "Write ```a</think>b``` there.",
        "Here it is: ```\nsteps\n</think>\n```",
        'answer = reply.split("</think>")[-1]',
        "Use:\n```\n<think>\nsteps\n</think>\n```",
        '{"new": "End with</think>then answer"}',
        'The edit: {"new": "steps\\n</think>\\nanswer"}',
    ],
)
def test_an_answer_that_mentions_a_tag_stays_whole(text):
    assert without_reasoning(text) == text


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ('```json\n{"label": "bug"}\n```', "bug"),
        ('Not {"label": "billing"}, but {"label": "Bug"}. See {"x": 1}', "bug"),
        ('{"why": "it crashes", "label": "bug"}', "bug"),
        ("**Bug.**\n", "bug"),
        ('"bug"', "bug"),
        ('<think>{"label": "billing"}</think>bug', "bug"),
        ('<think>{"label": "billing"}</think>No idea.', None),
        ('<think>{"label": "billing"}', None),
        ("bug or billing", None),
        ('{"label": "other"}', None),
    ],
)
def test_a_label_is_found_where_the_schema_was_ignored(text, label):
    reply = interpret(labelling(), Reply(text=text))
    assert (parsed(labelling(), reply)["label"] if reply.kind == "answer" else None) == label


def test_a_required_answer_must_be_exact():
    assert interpret(labelling(required=True), Reply(text="bug")).cause == "off_schema"


def test_reasoning_is_taken_out_of_a_reply_that_was_cut_off():
    assert interpret(labelling(schema=None), Reply("unusable", "<think>\n1. A draft\n2.", cause="cut_off")).text == ""


def message(**fields):
    return Say(patch={"choices": [{"finish_reason": "stop", "message": fields}]})


@pytest.mark.parametrize(
    ("reply", "schema", "read"),
    [
        (message(content="bug", reasoning="billing"), False, ("bug", None)),
        (
            message(content=[{"type": "reasoning", "text": "billing"}, {"type": "text", "text": "bug"}]),
            False,
            ("bug", None),
        ),
        (message(content="", reasoning_content=json.dumps(BUG)), True, (json.dumps(BUG), None)),
        (message(content="", reasoning_content=f"Maybe {json.dumps(BUG)}"), True, ("", "empty")),
        (message(content=None, reasoning="bug"), False, ("", "empty")),
    ],
)
def test_a_reasoning_field_is_an_answer_only_if_it_is_the_exact_object(tmp_path, reply, schema, read):
    with Server(lambda call: reply) as server:
        answer = open_model(open_receipts(tmp_path), server.url).ask(labelling() if schema else labelling(schema=None))
    assert (answer.text, answer.cause) == read


def test_replies_stored_under_another_reading_are_neither_bought_again_nor_upgraded(tmp_path, monkeypatch):
    def exact(request, reply):
        return Reply("unusable", reply.text, "off-schema") if request.schema else reply

    replies = ["<think>billing</think>bug", "<think>billing", "```\n" + json.dumps(BUG) + "\n```"]
    requests = [labelling(0, schema=None), labelling(1, schema=None), labelling(2)]
    with Server(lambda call: replies[call.n - 1]) as server:
        with monkeypatch.context() as patch:
            patch.setattr(model_module, "interpret", exact)
            before = open_model(open_receipts(tmp_path), server.url, concurrency=1).ask_all(requests)
        after = open_model(open_receipts(tmp_path), server.url).ask_all(requests)
    assert [[answer.ok for answer in answers] for answers in (before, after)] == [
        [True, True, False],
        [True, False, False],
    ]
    assert (after[0].text, len(server.calls), verify_receipts(tmp_path)) == ("bug", 3, [])


@pytest.mark.parametrize(("api", "status"), [("chat", 400), ("chat", 500), ("responses", 400), ("anthropic", 400)])
def test_a_refused_system_role_and_schema_move_into_the_prompt_and_stay_there_on_resume(tmp_path, api, status):
    def script(call):
        if call.system:
            return Fail(status, message="System role not supported")
        return Fail(400, message="json_schema is not offered for this model") if call.schema else BUG

    with Server(script) as server:
        for n in range(2):
            assert open_model(open_receipts(tmp_path), server.url, api).ask(labelling(n)).value == BUG
    assert (len(server.calls), read_spend(tmp_path)["calls"]) == (4, 2)
    prompt, schema, case = server.calls[-1].user.split("\n\n")
    assert (prompt, case) == ("Label the ticket.", "ticket 1")
    assert json.loads(schema.splitlines()[1]) == label_schema(["bug", "billing"])
    assert len(describe_adaptations(tmp_path)) == 2


def test_a_target_is_never_reworded_once_it_has_answered_but_a_proposer_is(tmp_path):
    refusal = Fail(400, message="System role not supported")
    with Server(lambda call: refusal if call.n > 2 and call.system else BUG) as server:
        receipts = open_receipts(tmp_path)
        target, proposer = (open_model(receipts, server.url, role=role) for role in ("target", "proposer"))
        assert target.ask(labelling(0)).ok and proposer.ask(labelling(1)).ok
        assert proposer.ask(labelling(2)).ok
        with pytest.raises(Blocked, match="cannot be compared"):
            target.ask(labelling(3))


def test_a_schema_that_the_owner_forces_is_not_asked_for_without_end(tmp_path):
    with Server(lambda call: Fail(400, message="response_format is not supported")) as server:
        model = open_model(open_receipts(tmp_path), server.url, extra={"response_format": {"type": "json_object"}})
        with pytest.raises(Blocked, match="response_format"):
            model.ask(labelling())
    assert len(server.calls) == 2


def test_each_request_gets_as_much_of_the_cap_as_fits_beside_it(tmp_path):
    def script(call):
        read, cap = len(call.text) // 4, call.body["max_tokens"]
        if read + cap > 1200:
            words = "'max_tokens' or 'max_completion_tokens' is too large: {}. The maximum context length is 1200"
            return Fail(400, message=words.format(cap))
        return BUG

    requests = [labelling(n, user="word " * words) for n, words in enumerate((600, 2000, 5))]
    with Server(script) as server:
        answers = open_model(open_receipts(tmp_path), server.url, concurrency=1).ask_all(requests)
    assert [answer.cause for answer in answers] == [None, "too_long", None]
    assert [call.body["max_tokens"] for call in server.calls if call.usage] == [256, 1024]
    assert ["256" in sentence for sentence in describe_adaptations(tmp_path)] == [True]


@pytest.mark.parametrize(
    ("usage", "cause"), [((900, 124), "too_long"), ((600, 424), "cut_off"), ((900, 1024), "cut_off")]
)
def test_an_answer_that_a_long_prompt_left_no_room_for_is_told_from_a_long_answer(tmp_path, usage, cause):
    with Server(lambda call: Say("half", ending="cut", usage=usage)) as server:
        assert open_model(open_receipts(tmp_path), server.url).ask(labelling()).cause == cause


@pytest.mark.parametrize("api", APIS)
def test_an_answer_to_a_truncated_prompt_is_unusable_now_and_on_resume(tmp_path, api):
    request = labelling(user="the parcel never arrived " * 1500)
    with Server(lambda call: Say(BUG, usage=(2050, 5))) as server:
        answers = [open_model(open_receipts(tmp_path), server.url, api).ask(request) for _ in range(2)]
    assert [(answer.cause, answer.text) for answer in answers] == [("truncated_prompt", "")] * 2
    assert len(server.calls) == 1
    assert "2,050" in describe_adaptations(tmp_path)[0]


@pytest.mark.parametrize(
    ("prompt", "read", "ollama", "cut"),
    [
        ("the parcel never arrived " * 512, 2050, False, False),
        (" " * 50_000 + "=" * 50_000 + " word" * 1000, 2050, False, False),
        ("word " * 9000, 10, False, False),
        ("word " * 9000, 3000, False, True),
        ("word " * 4200, 4096, True, True),
        ("x = f(y[1])\n" * 900, 2050, False, True),
    ],
    ids=["whole", "padding", "uncounted", "cut", "cut to the context", "code cut to half"],
)
def test_truncation_is_inferred_only_from_a_count_that_cannot_be_whole(prompt, read, ollama, cut):
    assert limits.was_truncated(prompt, read, ollama=ollama) is cut


@pytest.mark.parametrize(("stored", "remedy"), [({"v": 2}, "Upgrade"), ({"v": 1, "adaptations": [{}]}, "Delete")])
def test_a_file_of_adaptations_that_cannot_be_read_names_its_remedy(tmp_path, stored, remedy):
    (tmp_path / "adaptations.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=remedy):
        describe_adaptations(tmp_path)


def test_the_payer_is_the_key_unless_the_calls_are_free(tmp_path, monkeypatch):
    monkeypatch.setenv("OTHER", "sk-test-0123456789")
    free = {"input": 0, "output": 0}
    tables = [{"api_key_env": "OTHER"}, {"api_key_env": "OTHER", "usd_per_mtok": free}]
    models = [open_model(open_receipts(tmp_path), "http://127.0.0.1:9/v1", **keys) for keys in tables]
    assert [model.provider.payer() for model in models] == ["the key in $OTHER", ""]


@pytest.mark.parametrize(
    ("reply", "result", "evidence"),
    [
        ("<think>\nkind: no\n</think>\nkind: yes", True, "no evidence"),
        (Say("kind: yes", usage=(2050, 5)), None, "context"),
    ],
)
def test_a_judge_rules_on_neither_its_reasoning_nor_a_part_of_the_transcript(tmp_path, reply, result, evidence):
    given = JudgeInput(
        "key", "case", "Answer.", "", "Thank you kindly. " * 2000, [SkillCheck(id="kind", text="It is kind.")]
    )
    with Server(lambda call: reply) as server:
        (grades,) = judge(open_model(open_receipts(tmp_path), server.url, role="judge"), [given], "search")
    assert grades["kind"].score is result
    assert evidence in grades["kind"].feedback


@pytest.mark.slow
def test_an_edit_that_changes_only_the_reasoning_is_no_gain_and_the_outcome_says_why(project):
    def script(call):
        return f"<think>\n{'billing, bug or delivery?' if 'RULE' in call.system else 'Well.'}\n</think>\nbug"

    with Server(script) as server:
        proposer = '[proposer]\nkind = "command"\ncommand = "sh propose.sh"\n[budget]\nexperiments = 1'
        Job(project, server).study(tickets(60), 'grader = "contains"', proposer)
        done = project.write({"propose.sh": "echo RULE >> prompt.txt"}).commit().run("run", "--yes")
    assert project.status()["outcome"]["verdict"] == "unchanged"
    assert "writes its reasoning" in " ".join(done.stdout.split())
