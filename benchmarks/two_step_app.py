"""keepgain improves an unchanged two-step app, through the gateway and in the sandbox, on a real local model.

    python benchmarks/two_step_app.py [--seed 1] [--url http://127.0.0.1:8080/v1 --model NAME]

The app asks for a message's topic and then for its intent, in Chat Completions. The task and the rows are those of
banking77.py, which credits the data. The model is the embedded SmolLM2-360M-Instruct, or one behind `--url`.
"""

import argparse
import csv
import os
import sys
import tempfile
import time
from pathlib import Path

from banking77 import DATA, LABELS, MODEL, training_rows

import keepgain

APP = f'''
import json
import os
import sys
import urllib.request

TOPIC = "Is the bank customer's message about a card or about a payment?"
INTENT = """Classify the bank customer's message by its intent.
Labels: {", ".join(LABELS)}"""
LABELS = {LABELS}


def choose(system, user, choices):
    label = {{"type": "string", "enum": choices}}
    schema = {{"type": "object", "properties": {{"label": label}}, "required": ["label"]}}
    body = {{
        "model": os.environ["APP_MODEL"],
        "messages": [{{"role": "system", "content": system}}, {{"role": "user", "content": user}}],
        "response_format": {{"type": "json_schema", "json_schema": {{"name": "choice", "schema": schema}}}},
        "temperature": 0,
        "max_tokens": 32,
    }}
    headers = {{"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
        return json.loads(json.load(reply)["choices"][0]["message"]["content"])["label"]


message = sys.stdin.read()
topic = choose(TOPIC, message, ["card", "payment"])
print(choose(INTENT, f"Topic: {{topic}}\\n{{message}}", LABELS))
'''
STUDY = """
editable = ["app.py"]
env = {{ APP_MODEL = "{model}" }}
[measure]
cases = "cases.csv"
input = "text"
expected = "category"
command = "python -S app.py"
prompt = "app.py:INTENT"
model = "target"
development = 48
validation = 36
heldout = 80
timeout = "10m"
[models.target]
name = "{model}"
{where}
[proposer]
kind = "examples"
[budget]
experiments = {experiments}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--experiments", type=int, default=1)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--url", help="the address of a server that speaks Chat Completions")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--keep", type=Path, help="a new folder for the study")
    options = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    where = f'api = "chat"\nbase_url = "{options.url}"\napi_key_env = ""' if options.url else 'api = "local"'
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "app.py").write_text(APP.lstrip())
        study = STUDY.format(model=options.model, where=where, experiments=options.experiments)
        (folder / "keepgain.toml").write_text(study)
        with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "category"), *training_rows(options.data, options.seed)])
        result = keepgain.run(folder)
    outcome = result.outcome
    print(f"{outcome.verdict}: {outcome.reason}; {result.spend.calls} calls, {time.process_time():.0f} CPU-seconds")
    if outcome.gain is not None:
        print(f"{outcome.baseline:.1%} to {outcome.best:.1%}; 95% interval {outcome.low:+.1%} to {outcome.high:+.1%}")


if __name__ == "__main__":
    main()
