"""An unknown or retired model is named before the yes, and a look-up that fails stops nothing."""

import json
import threading
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.tickets import as_csv, tickets

from keepgain.errors import InputError
from keepgain.models import lookup
from keepgain.models.http.anthropic import Messages
from keepgain.models.http.openai import Chat, Responses
from keepgain.study.models import ModelTable

KINDS = {"responses": Responses, "chat": Chat, "anthropic": Messages}
OPENAI_404 = {"error": {"message": "The model 'm' does not exist", "code": "model_not_found"}}
ANTHROPIC_404 = {"type": "error", "error": {"type": "not_found_error", "message": "model: m"}}


def day(days):
    return str(date.today() + timedelta(days=days))


class Catalogue(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"] or self.headers["x-api-key"]))
        status, body = self.server.replies.get(self.path, (404, "no such route"))
        if body is None:
            self.server.over.wait()
            return
        self.send_response(status)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def vendor(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Catalogue) as server:
        server.replies, server.asked, server.over = {}, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for stem in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{stem}_API_KEY", "made-up-key")
            monkeypatch.setenv(f"{stem}_BASE_URL", server.url)
        yield server
        server.over.set()
        server.shutdown()


def check(api="responses", name="m"):
    return lookup.check_models([KINDS[api](ModelTable(api=api, name=name))])


@pytest.mark.parametrize(
    ("api", "model"), [("responses", {"shutdown_date": day(-15)}), ("anthropic", {"lifecycle": "retired"})]
)
def test_a_retired_model_is_refused(vendor, api, model):
    vendor.replies["/v1/models/m"] = 200, model
    with pytest.raises(InputError, match="m was shut down"):
        check(api)
    assert vendor.asked[0][1].endswith("made-up-key")


@pytest.mark.parametrize(
    ("api", "model", "when"),
    [
        ("chat", {"shutdown_date": day(19)}, day(19)),
        ("anthropic", {"lifecycle": "deprecated", "retires_at": f"{day(-2)}T00:00:00Z"}, day(-2)),
    ],
)
def test_a_model_that_ends_soon_draws_a_warning(vendor, api, model, when):
    vendor.replies["/v1/models/m"] = 200, model
    assert f"due to be shut down on {when}" in check(api)[0]


@pytest.mark.parametrize(("api", "error"), [("responses", OPENAI_404), ("anthropic", ANTHROPIC_404)])
def test_only_the_vendor_can_rule_a_name_out(vendor, monkeypatch, api, error):
    vendor.replies["/v1/models/m"] = 404, error
    assert "knows no model m" in check(api)[0]
    monkeypatch.setattr(KINDS[api], "vendor_url", vendor.url)
    with pytest.raises(InputError, match="knows no model m"):
        check(api)


@pytest.mark.parametrize(
    "reply",
    [
        (200, {"shutdown_date": None}),
        (200, {"shutdown_date": day(400)}),
        (200, {"shutdown_date": "some day"}),
        (200, ["m"]),
        (403, {"error": {"message": "Missing scopes: api.model.read"}}),
        (404, "<html>"),
        (404, {"error": {"type": "not_found_error", "message": "no route /v1/models/m"}}),
        (200, None),
    ],
)
def test_what_proves_nothing_says_nothing(vendor, monkeypatch, reply):
    monkeypatch.setattr(Responses, "vendor_url", vendor.url)
    if reply[1] is None:  # it never answers
        monkeypatch.setattr(lookup, "SECONDS", 0.2)
    vendor.replies["/v1/models/m"] = reply
    assert check() == []


def test_without_a_key_nothing_is_asked(vendor, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert (check(), vendor.asked) == ([], [])


def test_openrouters_list(vendor, monkeypatch):
    monkeypatch.setattr(lookup, "_LISTS_ONLY", "127.0.0.1")
    vendor.replies["/v1/models"] = 200, {"data": [{"id": "a/live"}, {"id": "a/old", "expiration_date": day(5)}]}
    assert check("chat", "a/live:nitro") == check("chat", "@preset/mine") == []
    assert day(5) in check("chat", "a/old")[0]
    assert "knows no model a/lvie" in check("chat", "a/lvie")[0]


def test_the_plan_names_a_proposers_model_too(vendor, project):
    study = 'editable = ["p.txt"]\n[measure]\ncases = "c.csv"\ninput = "text"\nexpected = "label"\nmodel = "openai:a"\n'
    study += '[proposer]\nkind = "model"\nmodel = "anthropic:m"\n'
    project.write({"keepgain.toml": study, "p.txt": "Classify.", "c.csv": as_csv(tickets(30))})
    vendor.replies = {"/v1/models/a": (200, {"shutdown_date": day(19)}), "/v1/models/m": (404, ANTHROPIC_404)}
    warnings = project.json("check")["warnings"]
    assert "a is due to be shut down" in warnings[0]
    assert "knows no model m" in warnings[1]
    vendor.replies["/v1/models/m"] = 200, {"lifecycle": "retired"}
    assert "m was shut down" in project.run("run", "--yes", status=2).stderr
    assert not list(project.root.glob(".keepgain/*/ledgers/*"))
