"""Gives autograd's example a time limit of 20 seconds, a final score and a seed."""

import sys
from pathlib import Path

STOP = """
        if time.monotonic() - start > time_limit:
            print(f"test_accuracy: {accuracy(params, test_images, test_labels):.4f}")
            sys.exit()

    start = time.monotonic()"""
SEED = 'rs = npr.RandomState(int(os.environ.get("KEEPGAIN_SEED", 0)))'
EDITS = {
    "from data import": "import os\nimport sys\nimport time\n\nfrom data import",
    "num_epochs = 5": "num_epochs = 1000\n    time_limit = 20  # seconds of training",
    "init_params = ": f"{SEED}\n    init_params = ",
    "(param_scale, layer_sizes)": "(param_scale, layer_sizes, rs)",
    '{test_acc:20}")': '{test_acc:20}")' + STOP,
}

script = Path(sys.argv[1])
text = script.read_text()
for old, new in EDITS.items():
    if text.count(old) != 1:
        sys.exit(f"{script} is not the example of autograd 1.9.1: it should hold {old!r} once.")
    text = text.replace(old, new)
script.write_text(text)
