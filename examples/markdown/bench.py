"""Render each document in a folder once, with the extensions that MkDocs turns on, and print the CPU time."""

import hashlib
import json
import os
import random
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
EXTENSIONS = [f"markdown.extensions.{name}" for name in ("toc", "tables", "fenced_code")]


def main(folder, *flags):
    documents = [(path.name, path.read_text(encoding="utf-8")) for path in sorted(Path(folder).glob("*.md"))]
    random.Random(os.environ.get("KEEPGAIN_SEED", "0")).shuffle(documents)

    began = time.process_time()
    import markdown

    markdown.markdown("# Load the extensions", extensions=EXTENSIONS)
    loaded = time.process_time()
    pages = {name: markdown.markdown(text, extensions=EXTENSIONS) for name, text in documents}
    rendered = time.process_time()

    hashes = {name: hashlib.sha256(page.encode()).hexdigest() for name, page in pages.items()}
    expected = Path(folder, "expected.json")
    if "--record" in flags:
        expected.write_text(json.dumps(hashes, indent=1, sort_keys=True))
    elif hashes != json.loads(expected.read_text()):
        sys.exit("The HTML is not byte for byte what it was.")
    else:
        print(f"METRIC render_ms={(rendered - loaded) * 1000:.2f}")
        print(f"METRIC load_ms={(loaded - began) * 1000:.2f}")


main(*sys.argv[1:])
