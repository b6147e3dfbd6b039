"""How well the graders read a final answer from real models' reasoning, against the verdicts that were published.

    python benchmarks/final_answers.py --gsm8k example_model_solutions.jsonl --bbh code-davinci-002-cot/

The first is in openai/grade-school-math, with a verdict on each solution. The second is in suzgunmirac/BIG-Bench-Hard,
whose replies are meant to end "So the answer is ...", and are right if what follows is the target.
"""

import argparse
import json
from pathlib import Path

from keepgain.cases.case import Case, CaseSet
from keepgain.cases.guess import grader_for
from keepgain.graders.builtin import built_in, prepared


def gsm8k(path):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    cases = prepared("number", CaseSet([Case("", "", row["ground_truth"]) for row in rows], [], [])).cases
    grade = built_in("number")
    for row, case in zip(rows, cases, strict=True):
        for given in row.values():
            if isinstance(given, dict):
                yield case.expected, given["solution"], given["is_correct"], bool(grade(case, given["solution"]).score)


def bbh(folder):
    for path in sorted(folder.glob("*.json")):
        rows = json.loads(path.read_text())["outputs"]
        targets = [row["target"] for row in rows]
        name = grader_for(targets)
        grade = built_in(name, sorted(set(targets)) if name == "label" else (), extract=True)
        for row in rows:
            reply, target = row["prediction"], row["target"]
            published = reply.rpartition("the answer is ")[2].strip().removesuffix(".") == target
            yield target, reply, published, bool(grade(Case("", "", target), reply).score)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gsm8k", type=Path, required=True)
    parser.add_argument("--bbh", type=Path, required=True)
    parser.add_argument("--show", action="store_true", help="print the end of each reply that is graded otherwise")
    given = parser.parse_args()
    for name, results in (("GSM8K", list(gsm8k(given.gsm8k))), ("BBH", list(bbh(given.bbh)))):
        other = [result for result in results if result[2] != result[3]]
        passed = sum(ours for *_, ours in other)
        print(f"{name}: {len(results) - len(other):,} of {len(results):,} agree; of the rest, {passed} pass")
        for expected, reply, _, ours in other if given.show else ():
            print(f"  {'passes' if ours else 'fails'} for {expected!r}: {reply[-120:]!r}")


if __name__ == "__main__":
    main()
