"""All three APIs against a real llama-server."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

import pytest
from support.paying import labelling, open_model, open_receipts
from support.project import SHARED

from keepgain.models import describe_adaptations
from keepgain.store.spend import read_spend, verify_receipts

pytestmark = pytest.mark.slow
# llama-server probes a template at its start, and moves the system text itself if that is refused. This one passes.
NO_SYSTEM_ROLE = """\
{% for message in messages %}
{%- if message.role == "system" and "ticket" in message.content %}
{{ raise_exception("System role not supported") }}
{% endif -%}
<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def write_untrained(path):
    """A one-layer model of random weights over ASCII, which needs no download. The grammar shapes its answers."""
    import gguf
    import numpy as np

    width, rng = 64, np.random.default_rng(0)
    # Byte-level vocabularies write a space and a line feed as these two letters.
    tokens = [*map(chr, range(33, 127)), "\u0120", "\u010a", "!!", "<|im_start|>", "<|im_end|>"]
    kinds = [gguf.TokenType.CONTROL if token.startswith("<|") else gguf.TokenType.NORMAL for token in tokens]
    writer = gguf.GGUFWriter(path, "llama")
    sizes = {"context_length": 4096, "embedding_length": width, "feed_forward_length": width, "block_count": 1}
    sizes |= {"head_count": 2, "layer_norm_rms_eps": 1e-5, "eos_token_id": len(tokens) - 1}
    vocabulary = {"tokenizer_model": "gpt2", "token_list": tokens, "token_types": kinds, "token_merges": ["! !"]}
    for name, value in (sizes | vocabulary).items():
        getattr(writer, f"add_{name}")(value)
    square = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    shapes = {f"blk.0.{name}": (width, width) for name in square} | {"token_embd": (len(tokens), width)}
    shapes |= dict.fromkeys(("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"), (width,))
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", rng.normal(0, 0.02, shape).astype(np.float32))
    writer.add_tensor("output.weight", np.zeros((len(tokens), width), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module", params=["untrained", "SmolLM2-135M-Instruct"])
def url(request, tmp_path_factory):
    program, folder = find_program(), tmp_path_factory.mktemp("llama")
    if request.param == "untrained":
        write_untrained(folder / "model.gguf")
    elif (converter := SHARED / "tools" / "to-gguf").exists():
        subprocess.run([sys.executable, converter, f"HuggingFaceTB/{request.param}", folder / "model.gguf"], check=True)
    else:
        pytest.skip("the converter in ../shared is not beside this checkout")
    with serving(program, folder, "-c", "4096") as address:
        yield address


@pytest.fixture(scope="module")
def strict_url(tmp_path_factory):
    """A server with a context of 1,024 tokens, whose chat template refuses a system message."""
    program, folder = find_program(), tmp_path_factory.mktemp("llama")
    write_untrained(folder / "model.gguf")
    (folder / "template").write_text(NO_SYSTEM_ROLE)
    with serving(program, folder, "-c", "1024", "--jinja", "--chat-template-file", folder / "template") as address:
        yield address


def find_program():
    if not (program := shutil.which("llama-server")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama-server is not on PATH (conda-forge: llama.cpp)")
    return program


@contextmanager
def serving(program, folder, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "-m", folder / "model.gguf", "--alias", "small", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--offline", "-t", "1", "--temp", "0", *options]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            wait_until_up(f"http://127.0.0.1:{port}/health", server, folder / "log")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def wait_until_up(health, server, log):
    deadline = time.monotonic() + 180
    while True:
        assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(health, timeout=5).close()
        except OSError:
            time.sleep(0.2)


def test_labels_come_under_the_schema_and_are_reused(url, tmp_path):
    requests = [labelling(n, seed=n, temperature=0.7) for n in range(4)]
    answers = open_model(open_receipts(tmp_path, usd=0.01), url, max_output_tokens=128).ask_all(requests)
    assert [answer.status for answer in answers] == ["ok"] * 4
    assert {answer.value["label"] for answer in answers} <= {"bug", "billing"}
    model = open_model(open_receipts(tmp_path, usd=0.01), url, max_output_tokens=128, resolved="small")
    assert all(answer.reused for answer in model.ask_all(requests))
    assert all(0 < answer.usd <= model.worst_usd(requests[0]) for answer in answers)
    assert (read_spend(tmp_path)["calls"], verify_receipts(tmp_path)) == (4, [])


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_a_reply_that_ran_into_the_cap_is_unusable(url, tmp_path, api):
    request = labelling(schema=None, system="", user="Write a long story about a whale.")
    answer = open_model(open_receipts(tmp_path), url, api, max_output_tokens=3).ask(request)
    assert (answer.status, answer.reason[:7]) == ("unusable", "cut off")
    assert answer.usd > 0


def test_a_prompt_too_long_for_the_server_is_rejected_unbilled(url, tmp_path):
    answer = open_model(open_receipts(tmp_path), url).ask(labelling(user="whale 7 " * 5000))
    assert (answer.cause, read_spend(tmp_path)["calls"]) == ("too_long", 0)


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_a_prompt_that_is_marked_for_caching_is_read_whole(url, tmp_path, api):
    requests = [labelling(n, schema=None, system="Label the ticket by its subject. " * 95) for n in range(2)]
    answers = open_model(open_receipts(tmp_path), url, api, max_output_tokens=2).ask_all(requests)
    assert {answer.cause for answer in answers} <= {None, "cut_off"}
    assert all(answer.usd > 500 / 1e6 for answer in answers)
    assert describe_adaptations(tmp_path) == []


def test_a_template_that_refuses_the_system_role_gets_the_prompt_in_the_user_message(strict_url, tmp_path):
    assert open_model(open_receipts(tmp_path), strict_url, max_output_tokens=128).ask(labelling()).ok
    assert ["no system message" in sentence for sentence in describe_adaptations(tmp_path)] == [True]


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_an_answer_that_fills_a_small_context_is_too_long(strict_url, tmp_path, api):
    request = labelling(schema=None, system="", user="whale " * 150)
    assert open_model(open_receipts(tmp_path), strict_url, api).ask(request).cause == "too_long"
