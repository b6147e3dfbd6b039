import json

from keepgain.cases.case import ToolCall, Turn
from keepgain.cases.load import Columns, load_cases


def jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def test_a_case_keeps_its_input_columns_by_name(tmp_path):
    path = jsonl(tmp_path / "c.jsonl", [{"Subject": "", "body": "Pay {now}", "label": "a"}])
    [case] = load_cases(path, Columns(["subject", "body"], "label"), labelled=False).cases
    assert (case.input, case.columns, case.turns) == ("body: Pay {now}", {"subject": "", "body": "Pay {now}"}, ())


def test_a_column_of_messages_is_a_conversation_without_the_shared_system_message(tmp_path):
    call = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"n": 1}'}}
    first = [said("system", "Help."), said("user", "Hi"), said("assistant", None, tool_calls=[call])]
    first.append(said("tool", "found", tool_call_id="c1"))
    second = [said("system", "Help."), said("user", [{"type": "text", "text": "Bye"}]), said("assistant", "b")]
    rows = [{"messages": first, "tier": "gold", "label": "a"}, {"messages": second, "tier": "", "label": "b"}]
    columns = Columns(["messages", "tier"], "label")
    one, two = load_cases(jsonl(tmp_path / "c.jsonl", rows), columns, labelled=True).cases
    assert one.input == f"messages: {json.dumps(first)}\ntier: gold"
    assert one.columns == {"tier": "gold"}
    assert one.turns == (
        Turn("user", "Hi"),
        Turn("assistant", "", (ToolCall("find", '{"n": 1}', "c1"),)),
        Turn("tool", "found", call_id="c1"),
    )
    assert two.turns == (Turn("user", "Bye"),)
