"""The two-step app in each official SDK. Its second step is streamed, and no two of its requests are alike."""

import contextlib
import json
import os
import random
import signal
import threading
import time
from pathlib import Path

from support.programs import FIND, Program, two_steps

NODE_MODULES = Path(__file__).resolve().parents[2] / ".tools" / "node_modules"
_OPENAI = f"""
import os, sys, openai
client, seed = openai.OpenAI(), os.environ["KEEPGAIN_SEED"]
messages = [{{"role": "system", "content": "{FIND}"}}, {{"role": "user", "content": f"{{sys.stdin.read()}} {{seed}}"}}]
found = client.chat.completions.create(model="scripted", messages=messages).choices[0].message.content
prompt = open("prompt.txt").read()
with client.responses.stream(model="scripted", instructions=prompt, input=f"{{found}} {{seed}}") as reply:
    print(reply.get_final_response().output_text)
"""
_ANTHROPIC = f"""
import os, sys, anthropic
client, seed = anthropic.Anthropic(), os.environ["KEEPGAIN_SEED"]
def call(system, text):
    turn = {{"role": "user", "content": f"{{text}} {{seed}}"}}
    return dict(model="scripted", max_tokens=1000, system=system, messages=[turn])
found = client.messages.create(**call("{FIND}", sys.stdin.read())).content[0].text
with client.messages.stream(**call(open("prompt.txt").read(), found)) as reply:
    print("".join(reply.text_stream))
"""
_NODE = f"""
const fs = require("fs"), OpenAI = require("openai"), client = new OpenAI(), seed = process.env.KEEPGAIN_SEED;
(async () => {{
  const input = `${{fs.readFileSync(0, "utf8")}} ${{seed}}`;
  const found = await client.responses.create({{ model: "scripted", instructions: "{FIND}", input }});
  const system = {{ role: "system", content: fs.readFileSync("prompt.txt", "utf8") }};
  const messages = [system, {{ role: "user", content: `${{found.output_text}} ${{seed}}` }}];
  console.log(await client.chat.completions.stream({{ model: "scripted", messages }}).finalContent());
}})();
"""
APPS = {"openai": ("python", _OPENAI), "anthropic": ("python", _ANTHROPIC), "node": ("node", _NODE)}


def write_app(project, server, sdk, *, more="", edit="echo RULE billing RULE delivery", model="", **options):
    """A study of one SDK's app, in the sandbox, on a model that speaks Chat Completions."""
    runner, source = APPS[sdk]
    more += f'\n[sandbox]\nmode = "required"\n[env]\nNODE_PATH = "{NODE_MODULES}"'
    more += f'\n[proposer]\nkind = "command"\ncommand = "{edit} >> prompt.txt"'
    name = "app.js" if runner == "node" else "app.py"
    project.write({name: source})
    job = Program(project, server)
    options["measure"] = f'command = "{runner} {name}"\n{options.get("measure", "")}'
    return job.write(more=more, model=model, **options)


def killed_again_and_again(project, server, sdk, kills, seed=0):
    """Kill a run with -9 at random moments of its calls and between them, and resume it each time."""
    rng, called = random.Random(seed), threading.Semaphore(0)

    def script(call):
        called.release()
        time.sleep(0.05)
        return two_steps(call)

    server.script = script
    sizes, budget = "development = 3\nvalidation = 0\nheldout = 6\n", "[budget]\nexperiments = 0\nuncertain = 1000"
    job = write_app(project, server, sdk, more=budget, edit="date +%N", sizes=sizes, rows=9)
    for number in range(kills):
        while called.acquire(blocking=False):
            pass
        with project.spawn(*(["resume"] if number else ["run", "--yes"])) as run:
            try:
                for _ in range(rng.randint(1, 2) if number else 6):
                    assert called.acquire(timeout=240), project.run("status").text
                time.sleep(rng.uniform(0, 0.15))
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(run.pid, signal.SIGKILL)
    project.write({"keepgain.toml": project.read("keepgain.toml").replace("experiments = 0", "experiments = 1")})
    project.run("resume")
    return job


def repeated(server):
    """How many requests reached the server a second time."""
    return len(server.calls) - len({json.dumps(call.body, sort_keys=True) for call in server.calls})
