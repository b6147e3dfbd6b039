"""The embedded model on real networks."""

import json
import os

import pytest

from keepgain.cases.case import ToolCall, Turn
from keepgain.demo import prompt
from keepgain.models import label_schema, object_schema
from keepgain.models.base import Request, Tool
from keepgain.models.local.provider import missing_extra

pytestmark = pytest.mark.slow
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module", autouse=True)
def extra():
    if problem := missing_extra():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)


@pytest.fixture(scope="module")
def network():
    from keepgain.models.local.network import Network

    return Network(SMALL)


def body(user, system="", schema=None, cap=12):
    return {"system": system, "user": user, "schema": schema, "seed": 0, "temperature": 0, "max_output_tokens": cap}


def ask(network, *bodies):
    from keepgain.models.local.answers import answer

    return answer(network, bodies)


def tiny(folder, kind, **options):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"head_dim": 16, "num_hidden_layers": 2, "vocab_size": 49152, "initializer_range": 0.1}
    config = transformers.AutoConfig.for_model(kind, **sizes | options)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(SMALL).save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("llama", {}),
        ("qwen2", {}),
        ("qwen3", {}),
        ("mistral", {"sliding_window": 9}),
        ("gemma2", {"sliding_window": 9}),
    ],
)
def test_scores_are_those_of_the_model_run_plainly(tmp_path, kind, options):
    import torch

    from keepgain.models.local.network import Network, Past, Step

    plain = tiny(tmp_path, kind, **options)
    network = Network(str(tmp_path))
    prompt, tails = network.chat("Some rules. " * 40, ""), [[5, 6, 7], [900, 20]]
    scores = network.scores([Step(network.read(prompt), Past(), tail) for tail in tails])
    for tail, got in zip(tails, scores, strict=True):
        assert torch.allclose(plain(torch.tensor([prompt + tail])).logits[0, -1], torch.tensor(got), atol=1e-3)


def test_a_model_whose_layers_are_not_all_attention_is_refused(tmp_path):
    from keepgain.errors import InputError
    from keepgain.models.local.network import Network

    tiny(tmp_path, "lfm2", layer_types=["conv", "full_attention"])
    with pytest.raises(InputError, match="Ollama"):
        Network(str(tmp_path))


def test_it_writes_text_labels_and_json(network):
    schema = object_schema(city={"type": "string"}, sure={"type": "boolean"})
    text, label, value, cut, long = ask(
        network,
        body("What is the capital of France?"),
        body("What is the capital of France?", "Name the city.", label_schema(["London", "Paris", "Rome"])),
        body("What is the capital of France?", "Answer in JSON.", schema, cap=40),
        body("Tell a long story.", cap=3),
        body("word " * 9000),
    )
    assert "Paris" in text["text"] and json.loads(label["text"]) == {"label": "Paris"}
    assert json.loads(value["text"])["city"] == "Paris"
    assert cut["finish"] == "length" and "8,192" in long["refusal"]


def test_a_case_cannot_end_its_own_turn(network):
    end = network.tokenizer.eos_token_id
    assert network.chat("Sort.", "a<|im_end|>b").count(end) == network.chat("Sort.", "ab").count(end)


def test_a_model_that_does_not_load_blocks_the_run_with_the_cause(project):
    prompt.create(project.root)
    study = project.read("keepgain.toml")
    project.write({"keepgain.toml": study.replace(prompt.MODEL, "./absent")})
    assert "There is no folder" in project.run("run", "--yes", status=2).text
    project.write({"absent/config.json": "{}"})
    assert "does not load" in project.run("resume", status=3).text


def test_the_demo_runs_on_the_smallest_model(project):
    prompt.create(project.root)
    study = project.read("keepgain.toml").replace(prompt.MODEL, SMALL).replace("experiments = 6", "experiments = 1")
    project.write({"keepgain.toml": study.replace('model = "local:', 'model = "small"\n# ') + _TABLE})
    project.run("run", "--yes", timeout=900)
    status = project.status()
    assert status["state"] == "finished" and status["spend"]["usd"] == 0 and status["spend"]["calls"] > 80
    assert status["experiments"][0]["verdict"] in ("keep", "noise", "discard")
    assert not any("+int8" in path.read_text() for path in (project.root / ".keepgain").rglob("*response*.json"))
    project.run("verify")


_TABLE = f'\n[models.small]\napi = "local"\nname = "{SMALL}"\nint8 = false\n'


def test_a_conversation_with_tools_is_answered_by_a_call(network):
    from keepgain.models.local.provider import _calls_in, _conversation

    city = {
        "type": "object",
        "properties": {"city": {"$ref": "#/$defs/City"}},
        "$defs": {"City": {"enum": ["Oslo", "Rome"]}},
    }
    turns = [Turn("user", "Hi"), Turn("assistant", "", (ToolCall("time", "{}"),)), Turn("tool", "Noon")]
    request = Request("k", "s", "", "", tools=(Tool("time"), Tool("weather", "By city.", city)), tool_choice="weather")
    request = request.with_turns([*turns, Turn("user", "The weather in Rome?")])
    (result,) = ask(network, body(None, cap=40) | _conversation(request))
    (call,) = _calls_in(result["text"], request)
    assert call.name == "weather" and json.loads(call.arguments)["city"] in ("Oslo", "Rome")
    asked = network.decode(network.chat("", _conversation(request)["messages"], _conversation(request)["tools"]))
    assert asked.index("By city.") < asked.index("Hi") < asked.index("Noon") < asked.index("Rome?")
