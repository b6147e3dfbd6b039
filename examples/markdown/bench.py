"""Render each document in a folder once, with the extensions that MkDocs turns on, and print the CPU time.

On a busy machine even CPU time swings by half. With `--steady`, three forked processes each render every document once,
each time is scaled to a machine on which a yardstick run beside it takes 0.5 ms, and a document's median counts. The
search uses that. The confirmation uses the plain time of one process.
"""

import hashlib
import json
import multiprocessing
import os
import random
import re
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
EXTENSIONS = [f"markdown.extensions.{name}" for name in ("toc", "tables", "fenced_code")]
WORD, SAMPLE = re.compile(r"\w+"), "The same few words, over and over again. " * 16


def render(text):
    began = time.process_time()
    import markdown

    page = markdown.markdown(text, extensions=EXTENSIONS)
    return time.process_time() - began, hashlib.sha256(page.encode()).hexdigest()


def slowness():
    began = time.process_time()
    for _ in range(5):
        for match in WORD.finditer(SAMPLE):
            {match.group().lower(): SAMPLE[: match.start()].count("e")}.get("word")
    return (time.process_time() - began) / 0.0005


def scaled(texts):
    results, before = [], slowness()
    for text in texts:
        (seconds, digest), after = render(text), slowness()
        results.append((seconds / ((before + after) / 2), digest))
        before = after
    return results


def steady(texts):
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        passes = pool.map(scaled, [texts] * 3, chunksize=1)
    return [statistics.median_low(results) for results in zip(*passes, strict=True)]


def main(folder, *flags):
    paths = sorted(Path(folder).glob("*.md"))
    random.Random(os.environ.get("KEEPGAIN_SEED", "0")).shuffle(paths)
    texts = [path.read_text(encoding="utf-8") for path in paths]
    loading, _ = render("# Load the library and its extensions")
    results = steady(texts) if "--steady" in flags else [render(text) for text in texts]

    hashes = {path.name: digest for path, (_, digest) in zip(paths, results, strict=True)}
    expected = Path(folder, "expected.json")
    if "--record" in flags:
        expected.write_text(json.dumps(hashes, indent=1, sort_keys=True))
    elif hashes != json.loads(expected.read_text()):
        sys.exit("The HTML is not byte for byte what it was.")
    else:
        print(f"METRIC render_ms={sum(seconds for seconds, _ in results) * 1000:.2f}")
        print(f"METRIC load_ms={loading * 1000:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
