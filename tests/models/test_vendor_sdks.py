"""The vendors' own SDKs are the reference for what keepgain sends, and for what the test server answers."""

import pytest
from support.caching import MODELS
from support.paying import labelling, open_model, open_receipts
from support.server import Server

pytestmark = pytest.mark.slow
KEY = "sk-test-0123456789"


@pytest.mark.parametrize("api", ["responses", "chat", "anthropic"])
def test_the_sdk_takes_the_same_request_and_reads_the_same_answer(tmp_path, api):
    import anthropic
    import openai

    with Server() as server:
        answer = open_model(open_receipts(tmp_path), server.url, api, effort="low").ask(labelling(seed=1))
        body = server.calls[0].body
        client = openai.OpenAI(base_url=server.url, api_key=KEY, max_retries=0)
        if api == "responses":
            text = client.responses.create(**body).output_text
        elif api == "chat":
            text = client.chat.completions.create(**body).choices[0].message.content
        else:
            client = anthropic.Anthropic(base_url=server.root, api_key=KEY, max_retries=0)
            text = client.messages.create(**body).content[0].text
    ours, theirs = server.calls
    assert (ours.api, ours.body, answer.text) == (theirs.api, theirs.body, text)
    assert ours.headers.get("anthropic-version") == theirs.headers.get("anthropic-version")


@pytest.mark.parametrize("api", ["responses", "chat", "anthropic"])
def test_the_fields_that_ask_for_caching_are_those_of_the_sdk(tmp_path, api):
    from anthropic.types import TextBlockParam
    from openai.types.chat import ChatCompletionContentPartTextParam, completion_create_params
    from openai.types.responses import ResponseInputTextParam, response_create_params
    from pydantic import TypeAdapter

    with Server() as server:
        model = open_model(open_receipts(tmp_path), server.url, api, name=MODELS[api])
        model.ask_all([labelling(n, system="Label the ticket. " * 500) for n in range(2)])
    body = server.calls[0].body
    if api == "anthropic":
        typed = [(TextBlockParam, body["system"][0])]
    else:
        params = response_create_params if api == "responses" else completion_create_params
        part = ResponseInputTextParam if api == "responses" else ChatCompletionContentPartTextParam
        system = (body.get("input") or body["messages"])[0]["content"][0]
        typed = [(part, system), (params.PromptCacheOptions, body["prompt_cache_options"])]
    # Validation drops the keys that a type lacks.
    assert [TypeAdapter(kind).validate_python(sent) for kind, sent in typed] == [sent for _, sent in typed]
