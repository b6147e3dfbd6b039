"""Worked examples in the form of the app's own requests and answers."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from keepgain.cases.case import Case
from keepgain.cases.chat import tool_call
from keepgain.measures.cases.development import WITHHELD, Development, GradedAnswer, input_text
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.prompts.document import common_start
from keepgain.prompts.request import Conversation
from keepgain.proposers.examples.block import written
from keepgain.proposers.text.draft import Draft, passage_start
from keepgain.store.state import RunState

_FEWEST = 2
"""So many passing answers are enough to show in place of the expected ones."""
_CUE_CHARS = 40
_CUT = " […] "


@dataclass(frozen=True)
class Examples:
    """What can be shown in one prompt."""

    prompt: str
    texts: dict[str, str]
    """By case, spelled for that prompt's template."""
    holds_case: bool = False
    """The case is filled into the prompt itself."""


def examples_of(measure: CaseMeasure, development: Development, state: RunState, draft: Draft) -> list[Examples]:
    """For each prompt that can take examples. The one whose call gives the answer comes first."""
    texts, cases = measure.texts, development.cases
    if not texts.has_prompts or texts.built_here:
        name, inputs, holds_case = measure.main_file(), _plain_inputs(cases), False
        if texts.has_prompts:
            name, inputs, holds_case = _as_asked(measure, cases)
        as_json = bool(development.labels and measure.answers_in_json)
        outputs = (
            {case.id: case.expected for case in cases.values()} if as_json else _outputs(measure, development, state)
        )
        found = [_spelled(draft, name, cases, inputs, outputs, holds_case, as_json=as_json)]
    else:
        by_step = [_of_step(measure, development, state, draft, name) for name in reversed(draft.texts)]
        found = [each for each in by_step if each]
        if not found:  # the program's calls were not seen
            outputs = _outputs(measure, development, state)
            found = [_spelled(draft, measure.main_file(), cases, _plain_inputs(cases), outputs, False)]
    room = development.max_chars // 3
    return [
        Examples(each.prompt, {case: text for case, text in each.texts.items() if len(text) <= room}, each.holds_case)
        for each in found
    ]


def _first_answers(development: Development, state: RunState) -> dict[str, GradedAnswer]:
    """By case: its earliest passing answer, or else its first. So an example keeps its text for the whole run."""
    found: dict[str, GradedAnswer] = {}
    for commit in state.of_best:
        for case, answers in development.answers(commit).items():
            for answer in answers:
                if case not in found or (found[case].score < 1 <= answer.score):
                    found[case] = answer
    return found


def _outputs(measure: CaseMeasure, development: Development, state: RunState) -> dict[str, str]:
    """By case, the answer to show: the expected one in the app's usual wording, or else one of its own that passed."""
    answers, origin = _first_answers(development, state), state.origin
    own = {case: answer.reply for case, answer in answers.items() if answer.score >= 1 and _is_whole(answer.reply)}
    if not measure.expects_answers:
        return own
    expected = {case.id: case.expected for case in development.cases.values()}
    first = {case: given[0] for case, given in development.answers(origin).items()}
    labels = development.labels
    if not labels:
        passed = [answer.reply for answer in first.values() if answer.score >= 1]
        right = [(answer.reply, expected[case]) for case, answer in first.items() if answer.score >= 1]
        is_bare = sum(map(_is_json, passed)) > len(passed) / 2 and all(map(_is_json, expected.values()))
        if len(passed) < _FEWEST or is_bare:
            return {case.id: case.solution or case.expected for case in development.cases.values()}
        is_reasoned = sum(len(reply) > len(answer) + _CUE_CHARS for reply, answer in right) > len(right) / 2
        return (not is_reasoned and _reworded(expected, right)) or own
    read = [(answer.reply, answer.text) for answer in first.values() if answer.text in labels]
    return _reworded(expected, read) or (own if len(read) > len(first) / 2 and len(own) >= _FEWEST else expected)


def _reworded(expected: Mapping[str, str], replies: list[tuple[str, str]]) -> dict[str, str] | None:
    """The expected answers in the wording that most replies share around theirs, as in `{"category": "…"}`."""
    wordings = Counter[tuple[str, str, bool]]()
    for reply, answer in replies:
        if len(found := list(re.finditer(re.escape(answer), reply.strip(), re.IGNORECASE))) == 1:
            (at,) = found
            wordings[at.string[: at.start()], at.string[at.end() :], at[0].isupper() and at[0] != answer] += 1
    if not wordings or wordings.most_common(1)[0][1] < max(len(replies) / 2, _FEWEST):
        return None
    before, after, upper = wordings.most_common(1)[0][0]

    def spelled(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)[1:-1] if before.endswith('"') else text

    return {case: before + spelled(text.upper() if upper else text) + after for case, text in expected.items()}


def _as_asked(measure: CaseMeasure, cases: Mapping[str, Case]) -> tuple[str, dict[str, str], bool]:
    """The prompt that takes the examples, each case as it is asked, and whether that prompt holds the case."""
    texts = measure.texts
    baseline = texts.documents(texts.baseline)
    conversation = Conversation(texts.prompts, baseline, next(iter(cases.values())))
    name = measure.main_file()
    sent = {case.id: conversation.turns(baseline, case) for case in cases.values()}
    holds_case = all(_holds(measure, name, turns[-1].content) for turns in sent.values())
    openings = {tuple(turns[:-1]) for turns in sent.values()}
    is_as_given = all(turns[-1].content == cases[case].input for case, turns in sent.items())
    if is_as_given or len(openings) > 1:  # or the case is in more than the last message
        return name, _plain_inputs(cases), holds_case
    return name, _own_parts({case: turns[-1].content for case, turns in sent.items()}), holds_case


def _of_step(
    measure: CaseMeasure, development: Development, state: RunState, draft: Draft, name: str
) -> Examples | None:
    """Examples for one prompt of a program, from the calls in which the baseline sent it."""
    asked, replies, last = {}, {}, []
    holds_case = False
    first = {case: given[0] for case, given in development.answers(state.origin).items()}
    for case, answer in first.items():
        steps = [
            step for step in answer.steps if any(_holds(measure, name, text, state.origin) for text in step["sent"])
        ]
        if steps and _is_whole(steps[0]["sent"][-1]):
            asked[case], replies[case] = steps[0]["sent"][-1], steps[0]["reply"]
            holds_case = _holds(measure, name, asked[case], state.origin)
            last.append(steps[0] is answer.steps[-1])
    if not asked:
        return None
    outputs = {case: reply for case, reply in replies.items() if first[case].score >= 1 and _is_whole(reply)}
    if all(last) and measure.expects_answers:
        expected = {case: development.cases[case].expected for case in asked}
        read = [(replies[case], first[case].text) for case in asked if first[case].text]
        outputs = _reworded(expected, read) or (outputs if len(outputs) >= len(asked) / 2 else expected)
    is_as_given = all(text.strip() == development.cases[case].input for case, text in asked.items())
    return _spelled(draft, name, development.cases, asked if is_as_given else _own_parts(asked), outputs, holds_case)


def _holds(measure: CaseMeasure, name: str, message: str, commit: str = "") -> bool:
    """Whether a message was made from this prompt."""
    texts = measure.texts
    parts = texts.prompts.template(name).fixed_parts(texts.of(commit or texts.baseline)[name])
    words = max((part.split() for part in parts), key=len)
    return " ".join(words[:30]) in " ".join(message.split())


def _own_parts(messages: Mapping[str, str]) -> dict[str, str]:
    """Each message without the instructions that all of them have before and after the case."""
    listed = list(messages.values())
    if len(set(listed)) < 2:
        return dict(messages)
    start = passage_start(listed[0], common_start(listed))
    ending = listed[0][len(listed[0]) - common_start([text[start:][::-1] for text in listed]) :]
    closing = ending[ending.find("\n") :] if "\n" in ending else ""
    kept = "".join(
        line for line in closing.splitlines(keepends=True) if len(line) <= _CUE_CHARS and len(line.split()) < 4
    )
    return {
        case: text[start : len(text) - len(closing)] + re.sub(r"\n+", "\n", kept) for case, text in messages.items()
    }


def _plain_inputs(cases: Mapping[str, Case]) -> dict[str, str]:
    return {case.id: input_text(case) for case in cases.values()}


def _spelled(
    draft: Draft,
    name: str,
    cases: Mapping[str, Case],
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
    holds_case: bool,
    *,
    as_json: bool = False,
) -> Examples:
    """Without the examples that this template could not send as they are."""
    template, texts = draft.template(name), {}
    for case in inputs.keys() & {case for case, answer in outputs.items() if answer}:
        framed = inputs[case] != input_text(cases[case]) and holds_case
        text = template.escaped(
            written(replace(cases[case], input=inputs[case]), _in_words(outputs[case]), label=as_json, framed=framed)
        )
        if draft.is_literal(name, text):
            texts[case] = text
    return Examples(name, dict(sorted(texts.items())), holds_case)


def _in_words(answer: str) -> str:
    """A tool call is described, since a model that is shown its JSON learns to write that in place of calling."""
    with suppress(ValueError, RecursionError):
        value = json.loads(answer)
        calls = value if isinstance(value, list) else [value]
        if calls and all(isinstance(each, dict) and each.keys() == {"name", "arguments"} for each in calls):
            said = [f"call the tool {call.name} with {call.arguments}" for call in map(tool_call, calls) if call]
            return f"({'; '.join(said)})"
    return answer


def _is_whole(text: str) -> bool:
    return text != WITHHELD and _CUT not in text and not text.endswith("…")


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), dict | list)
    return False
