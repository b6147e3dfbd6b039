"""The request that is measured is the one that the app sends."""

import textwrap
from types import SimpleNamespace

import pytest

from keepgain.cases.case import Case, Turn
from keepgain.errors import InputError
from keepgain.prompts.editable import Prompts
from keepgain.prompts.find import candidates, clear_choice
from keepgain.prompts.request import Conversation
from keepgain.prompts.row import Row
from keepgain.targets.call_settings import settings_of

COLUMNS = {"text": 'My {card} was\n  "charged"', "tier": "gold"}


def conversation(files, addresses, columns=COLUMNS, turns=()):
    def read(path):
        return textwrap.dedent(files[path]).encode()

    case = Case("1", "", cells=tuple(columns.items()), turns=turns)
    prompts = Prompts(addresses, read, Row(columns))
    found = Conversation(prompts, prompts.documents(read), case)
    return found, [(turn.role, turn.content) for turn in found.turns(prompts.documents(read), case)]


def found_in(path, source):
    return [each.address for each in clear_choice(candidates(path, textwrap.dedent(source).encode()))]


APPS = {
    "constants": '''
        SYSTEM = """You sort tickets. Reply as {"label": "..."}."""
        USER = "Tier: {tier}\\nTicket: {body}"
        def main(text, tier):
            user = USER.format(body=text[:12], tier=tier.upper())
            return send(messages=[{"role": "system", "content": SYSTEM}, {"role": "user", "content": user}])
    ''',
    "f-strings": '''
        import json, textwrap
        LABELS = ["billing", "bug"]
        def main(text, tier):
            listed = "\\n".join(f"- {label}" for label in LABELS)
            return send(messages=[{"role": "user", "content": textwrap.dedent(f"""
                Sort this {tier} ticket into {json.dumps(LABELS)}, as {{"label": 1}}:
                {listed}
                {text}
            """).strip()}])
    ''',
    "a class": """
        class Bot:
            SYSTEM = ("You sort tickets. "
                      "Be brief.")
            def __init__(self):
                self.template = "Ticket for the {tier} desk: {text}"
            def ask(self, ticket):
                user = self.template.format(tier=ticket.tier, text=ticket.text)
                return send(system=self.SYSTEM, messages=[dict(role="user", content=user)])
        def main(text, tier):
            return Bot().ask(Record(text=text, tier=tier))
    """,
    "built in steps": """
        SHOTS = [{"role": "user", "content": "It broke"}, {"role": "assistant", "content": "bug"}]
        def question(row):
            prompt = "Sort the next ticket.\\n"
            prompt += "Tier: " + row["tier"] + "\\n"
            return prompt + row["text"]
        def main(text, tier):
            messages = [{"role": "system", "content": "You sort support tickets."}, *SHOTS]
            messages.append({"role": "user", "content": question({"text": text, "tier": tier})})
            return send(messages=messages)
    """,
    "jinja": """
        from jinja2 import Template
        PROMPT = Template("Sort {it}.{% if tier == 'gold' %} Be kind.{% endif %} Ticket: {{ text | upper }}\\n")
        def main(text, tier):
            return send(input=PROMPT.render(text=text, tier=tier))
    """,
    "replace": """
        PROMPT = 'Sort this as {"label": 1}. Ticket: {text} ([TIER])'
        def main(text, tier):
            return send(input=PROMPT.replace("[TIER]", tier).replace("{text}", text))
    """,
}


@pytest.mark.parametrize("name", APPS)
def test_the_messages_are_those_that_running_the_app_gives(name):
    def send(messages=(), system=None, input=None):
        listed = [(each["role"], each["content"]) for each in messages] or [("user", input)]
        return [("system", system), *listed] if system else listed

    names = {"send": send, "Record": SimpleNamespace}
    exec(textwrap.dedent(APPS[name]), names)
    found, turns = conversation({"app.py": APPS[name]}, found_in("app.py", APPS[name]))
    assert turns == names["main"](**COLUMNS) and not found.warnings


TEXT, REST = COLUMNS["text"], f"text: {COLUMNS['text']}\ntier: gold"


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ('Sort as {"a": {"b": 1}}.', [("system", 'Sort as {"a": {"b": 1}}.'), ("user", REST)]),
        ("For {tier}, as {{x: 1}}.", [("system", "For gold, as {x: 1}."), ("user", TEXT)]),
        ('For {tier}, as {"a": {"b": 1}}.', [("system", 'For gold, as {"a": {"b": 1}}.'), ("user", TEXT)]),
        ('{{ Tier }}: {{text}} {"a": 1}', [("user", f'gold: {TEXT} {{"a": 1}}')]),
        ("{tier}: {{text}}", [("user", f"gold: {TEXT}")]),
        ("${tier} costs $$5", [("system", "gold costs $5"), ("user", TEXT)]),
        ("{% if tier %}{{ tier | title }}{% endif %}", [("system", "Gold"), ("user", TEXT)]),
    ],
)
def test_placeholders_are_filled_and_the_other_columns_are_the_user_message(prompt, expected):
    assert conversation({"p.txt": prompt}, ["p.txt"])[1] == expected


def test_a_template_loops_over_a_cell_of_json():
    columns = {"docs": '[{"title": "a"}, {"title": "b"}]', "q": "Why?"}
    turns = conversation({"p.j2": "{% for d in docs %}<{{ d.title }}>{% endfor %} {{q}}"}, ["p.j2"], columns)[1]
    assert turns == [("user", "<a><b> Why?")]


def test_a_placeholder_without_a_column_is_named():
    found, _ = conversation({"p.txt": "Sort for {{company}}."}, ["p.txt"])
    assert "{{company}}" in found.warnings[0]
    with pytest.raises(InputError, match="needs `company`"):
        conversation({"a.py": 'SYSTEM = f"You work for {company}."'}, ["a.py:SYSTEM"])


def test_a_variable_of_another_name_takes_the_one_column_that_is_left():
    app = 'send(system="You sort tickets.", messages=[{"role": "user", "content": f"<t>{ticket}</t>"}])'
    found, turns = conversation({"a.py": app}, ["a.py:system"], {"text": "Hi"})
    assert turns == [("system", "You sort tickets."), ("user", "<t>Hi</t>")]
    assert "`ticket` stands for text" in found.describe()


def test_the_case_takes_the_place_of_a_scripts_sample():
    app = 'send(messages=[{"role": "system", "content": "You sort tickets."}, {"role": "user", "content": "A b c"}])'
    assert found_in("a.py", app) == ["a.py:messages[0].content"]
    assert conversation({"a.py": app}, ["a.py:messages[0].content"], {"text": "Hi"})[1][1:] == [("user", "Hi")]


def test_a_call_that_the_cases_cannot_fill_is_not_passed_off_as_measured():
    app = """
        SYSTEM = "You answer from the context."
        def f(text):
            context = search(text)
            send(messages=[{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"{context} {text}"}])
    """
    found, turns = conversation({"a.py": app}, ["a.py:SYSTEM"], {"text": "Hi"})
    assert turns[1] == ("user", "Hi") and "`context`" in found.warnings[0]


HISTORY = (Turn("user", "Hi"), Turn("assistant", "Hello"), Turn("user", "Help"))


@pytest.mark.parametrize(
    ("path", "source", "last"),
    [
        ("p.txt", "Be kind to all.", "Help"),
        ("p.json", '[{"role": "system", "content": "Be kind to all."}]', "Help"),
        ("p.yaml", "messages:\n- role: system\n  content: Be kind to all.\n", "Help"),
        ("a.py", 'send(messages=[{"role": "system", "content": "Be kind to all."}] + history)', "Help"),
        ("a.py", 'send(system="Be kind to all.", messages=[*past, {"role": "user", "content": f"Q: {q}"}])', "Q: Help"),
    ],
)
def test_a_cases_turns_follow_the_prompt(path, source, last):
    addresses = found_in(path, source) if path == "a.py" else [path]
    turns = conversation({path: source}, addresses, {}, HISTORY)[1]
    assert turns == [("system", "Be kind to all."), ("user", "Hi"), ("assistant", "Hello"), ("user", last)]


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("p.yaml", "triage:\n  system: You sort tickets.\n  user: 'Sort this for {{tier}}: {{text}}'\n  note: x\n"),
        ("p.toml", '[triage]\nsystem = "You sort tickets."\nuser = "Sort this for {tier}: {text}"\n'),
        (
            "a.py",
            'P = T.from_messages([("system", "You sort tickets."), ("human", "Sort this for {tier}: {text}")])',
        ),
        ("a.py", 'M = [SystemMessage(content="You sort tickets."), HumanMessage(f"Sort this for {tier}: {text}")]'),
    ],
)
def test_a_system_and_a_user_prompt_are_found_and_sent_together(path, source):
    addresses = found_in(path, source)
    assert len(addresses) == 2
    turns = conversation({path: source}, addresses)[1]
    assert turns == [("system", "You sort tickets."), ("user", f"Sort this for gold: {TEXT}")]


def test_the_finder_passes_over_other_strings_and_leaves_a_real_choice_to_the_owner():
    app = '''
        """Answer the questions of our customers, as well as can be."""
        QUERY = "SELECT id, body FROM tickets WHERE state = 'open' ORDER BY id"
        parser.add_argument("--x", help="Write the result to this file, and not to the screen")
        SORT_PROMPT = "Sort the ticket."
    '''
    assert found_in("a.py", app) == ["a.py:SORT_PROMPT"]
    assert found_in("a.py", app + '    REPLY_PROMPT = "Write a reply."') == []
    pair = 'USER_PROMPT = "Sort this ticket: {text}"\nSYSTEM_PROMPT = "You sort tickets."'
    assert found_in("a.py", pair) == ["a.py:SYSTEM_PROMPT", "a.py:USER_PROMPT"]


@pytest.mark.parametrize(
    ("address", "message"),
    [("a.py:NOPE", "a.py:A.P"), ("a.py:P", "several values called P"), ("a.py:N", "no such text")],
)
def test_a_wrong_address_says_what_there_is(address, message):
    app = 'N = 1\nclass A:\n    P = "You are a sorter of tickets."\nclass B:\n    P = "You are a writer of replies."'
    with pytest.raises(InputError, match=message):
        conversation({"a.py": app}, [address])


MODELS = '''
from enum import Enum
from typing import Literal, Optional
from pydantic import BaseModel, Field
class Tier(str, Enum):
    GOLD = "gold"
    FREE = "free"
class Item(BaseModel):
    name: str
class Ticket(BaseModel):
    """One ticket."""
    label: Literal["bug", "billing"] = Field(description="Its kind")
    tier: Tier = Field(description="Whose")
    items: list[Item]
    urgent: Optional[bool] = None
    score: float | None
'''


@pytest.mark.slow
def test_a_pydantic_class_gives_the_schema_that_the_sdk_sends():
    from openai.lib._parsing import type_to_response_format_param

    exec(MODELS, names := {"__name__": __name__})
    sent = type_to_response_format_param(names["Ticket"])["json_schema"]
    found, _ = conversation(
        {"a.py": MODELS + 'send(system="You sort tickets.", response_format=Ticket)'}, ["a.py:system"]
    )
    assert vars(settings_of(found.call.arguments, "a.py").form) == sent


def test_a_schema_that_only_running_would_give_is_refused():
    found, _ = conversation({"a.py": 'send(system="You sort tickets.", tools=load())'}, ["a.py:system"])
    with pytest.raises(InputError, match='tools = "tools'):
        settings_of(found.call.arguments, "a.py")
