"""All three APIs against a real llama-server."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import pytest
from support.paying import labelling, open_model, open_receipts
from support.project import SHARED

from keepgain.store.spend import read_spend, verify_receipts

pytestmark = pytest.mark.slow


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
    if not (program := shutil.which("llama-server")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama-server is not on PATH (conda-forge: llama.cpp)")
    folder = tmp_path_factory.mktemp("llama")
    if request.param == "untrained":
        write_untrained(folder / "model.gguf")
    elif (converter := SHARED / "tools" / "to-gguf").exists():
        subprocess.run([sys.executable, converter, f"HuggingFaceTB/{request.param}", folder / "model.gguf"], check=True)
    else:
        pytest.skip("the converter in ../shared is not beside this checkout")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "-m", folder / "model.gguf", "--alias", "small", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--offline", "-t", "1", "-c", "4096", "--temp", "0"]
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
    assert (answer.status, read_spend(tmp_path)["calls"]) == ("unusable", 0)
