"""The gateway: what it adds to a call, and whether apps that use the official SDKs repeat a call when killed.

    python benchmarks/gateway.py [latency] [kills] [--calls 500] [--kills 17] [--apps openai anthropic node]

`latency` runs one program twice in the sandbox: against a loopback server directly, and through the gateway with the
network off. The difference holds the receipts, which are flushed to disk. `kills` needs the npm package that `.ci/run`
installs.
"""

import argparse
import json
import os
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.paying import open_receipts
from support.programs import PRICE, Program
from support.project import Project
from support.sdk_apps import APPS, killed_again_and_again, repeated
from support.server import Server

from keepgain.engine.plan import adopt_baseline
from keepgain.gateway.destination import Destination
from keepgain.gateway.running import run_command
from keepgain.gateway.visit import Visit
from keepgain.models import Request, connect
from keepgain.study.load import load_study
from keepgain.study.place import find_place
from keepgain.workspace.site import Site

LISTED = {"chat": "gpt-4o-mini", "anthropic": "claude-haiku-4-5"}
"""Names whose prices are looked up, which takes longer than an owner's own price."""
TIMED = """
import http.client, json, os, sys, time, urllib.parse
url, times = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"]), []
connection = http.client.HTTPConnection(url.netloc)
for n in range(int(sys.stdin.read())):
    messages = [{"role": "system", "content": "Classify it. " * 160}, {"role": "user", "content": f"Ticket {n}"}]
    body = json.dumps({"model": "scripted", "messages": messages, "stream": sys.argv[1] == "streamed"}).encode()
    began = time.perf_counter()
    connection.request("POST", url.path + "/chat/completions", body)
    reply = connection.getresponse()
    assert reply.read() and reply.status == 200
    times.append(1000 * (time.perf_counter() - began))
print(json.dumps(times[10:]))
"""


def timed(folder, calls, form, api):
    """The milliseconds of each call. With no `api`, the program calls the server itself."""
    with Server(lambda call: "An answer. " * 40) as server:
        job = Program(Project(folder), server).write(TIMED, more="" if api else "[sandbox]\nnetwork = true")
        listed = job.project.read("keepgain.toml").replace(PRICE, "").replace("scripted", LISTED[api or "chat"])
        job.project.write({"keepgain.toml": listed.replace('"chat"', f'"{api or "chat"}"')})
        place = find_place(folder)
        with closing(Site(place, load_study(place))) as site:
            site.receipts, baseline = open_receipts(folder / "calls", usd=100), adopt_baseline(site)
            destination = Destination(site, connect(site, "target", "target"))
            visit = Visit(destination, Request("", "search", "", ""), calls, threading.Event()) if api else None
            with closing(site.checkout()) as copy:
                copy.load(baseline)
                ran = run_command(site, visit, f"python app.py {form}", copy, 600, server.env, str(calls))
    assert ran.ok and len(server.calls) == calls, ran.output
    return json.loads(ran.stdout)


def latency(scratch, calls):
    print(f"| call | fastest, ms | median | 95th percentile | added to the median |\n{'|---' * 5}|")
    rows = {
        "directly": ("whole", None),
        "through the gateway": ("whole", "chat"),
        "streamed": ("streamed", "chat"),
        "translated to Messages": ("whole", "anthropic"),
    }
    direct = None
    for number, (name, (form, api)) in enumerate(rows.items()):
        times = timed(scratch / f"latency-{number}", calls, form, api)
        direct = direct or median(times)
        figures = (min(times), median(times), quantiles(times, n=20)[-1], median(times) - direct)
        print(f"| {name} | {' | '.join(f'{figure:.1f}' for figure in figures)} |", flush=True)


def kills(scratch, count, apps):
    print(f"| app | kills | requests | receipts | of those, uncertain | repeated | verified |\n{'|---' * 7}|")
    for sdk in apps:
        with Server() as server:
            job = killed_again_and_again(Project(scratch / sdk), server, sdk, count, seed=sdk)
        receipts, verified = job.receipts, job.project.run("verify", status=None).returncode == 0
        unknown = sum(call.standing == "unknown" for call in receipts)
        figures = (count, len(server.calls), len(receipts), unknown, repeated(server), verified)
        print(f"| {sdk} | {' | '.join(map(str, figures))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["latency", "kills"])
    parser.add_argument("--calls", type=int, default=500)
    parser.add_argument("--kills", type=int, default=17, help="for each app")
    parser.add_argument("--apps", nargs="+", choices=APPS, default=list(APPS))
    options = parser.parse_args()
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        os.environ.pop(name, None)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KEEPGAIN_SCRATCH"] = f"{scratch}/scratch"
        if "latency" in options.parts:
            latency(Path(scratch), options.calls)
        if "kills" in options.parts:
            kills(Path(scratch), options.kills, options.apps)


if __name__ == "__main__":
    main()
