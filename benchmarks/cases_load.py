"""Time and memory of `keepgain check` on 100,000 cases, in each format.

python benchmarks/cases_load.py
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.server import Server

CASES = 100_000
HEADER = ["id", "text", "category", "customer"]
STUDY = """editable = ["prompt.txt"]
[measure]
cases = "{}"
input = "text"
expected = "category"
id = "id"
group = "customer"
model = "target"
[models.target]
api = "chat"
name = "never-called"
base_url = "{}"
[proposer]
kind = "examples"
"""


def rows():
    rng = random.Random(1)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyzé", k=rng.randint(2, 9))) for _ in range(5_000)]
    for n in range(CASES):
        text = " ".join(rng.choices(words, k=rng.randint(10, 50))) + "?"
        yield [f"t{n}", text, f"label {rng.randrange(77)}", f"c{rng.randrange(CASES)}"]


def write(path):
    if path.suffix == ".xlsx":
        import openpyxl

        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        sheet.append(HEADER)
        for row in rows():
            sheet.append(row)
        return book.save(path)
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerow(HEADER)
            return csv.writer(file).writerows(rows())
        records = (json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in rows())
        return file.writelines(records) if path.suffix == ".jsonl" else file.write(f"[{','.join(records)}]")


def main():
    print("| format | file | wall time | CPU time | peak memory |\n|---|---|---|---|---|")
    for name in ("cases.csv", "cases.jsonl", "cases.json", "cases.xlsx"):
        with tempfile.TemporaryDirectory() as temporary, Server() as server:
            (folder := Path(temporary, "study")).mkdir()
            write(folder / name)
            (folder / "prompt.txt").write_text("Classify the ticket.\n")
            (folder / "keepgain.toml").write_text(STUDY.format(name, server.url))
            env = os.environ | {"KEEPGAIN_SCRATCH": str(Path(temporary, "scratch"))}
            began = time.perf_counter()
            command = [sys.executable, "-m", "keepgain", "check"]
            check = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            output = check.stdout.read().decode()
            _, status, usage = os.wait4(check.pid, 0)
            seconds = time.perf_counter() - began
            assert status == 0 and f"{CASES:,} with 77 labels" in output and not server.calls, output
            size, cpu = (folder / name).stat().st_size / 1e6, usage.ru_utime + usage.ru_stime
            print(f"| {name[6:]} | {size:.0f} MB | {seconds:.1f} s | {cpu:.1f} s | {usage.ru_maxrss / 1e3:.0f} MB |")


if __name__ == "__main__":
    main()
