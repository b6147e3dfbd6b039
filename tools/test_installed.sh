#!/usr/bin/env bash
# Installs keepgain from a wheel under the newest Python of conda-forge, and runs the demo through to its promotion,
# in the sandbox and with the temporary folder on another file system. Needs micromamba and bubblewrap.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
other=$(mktemp -d "${OTHER_FILE_SYSTEM:-/dev/shm}/keepgain.XXXXXX")
trap 'rm -rf "$work" "$other"' EXIT
if [ "$(stat -c %d "$work")" = "$(stat -c %d "$other")" ]; then
  echo "$work and $other are on one file system. Set OTHER_FILE_SYSTEM to a folder on another." >&2
  exit 1
fi

.venv/bin/python -m build --outdir "$work/dist" >"$work/build.log" 2>&1 || { cat "$work/build.log"; exit 1; }
micromamba create --yes --quiet --prefix "$work/conda" --override-channels --channel conda-forge python pip
export PATH="$work/conda/bin:$PATH"
python --version
python -m pip install --quiet --disable-pip-version-check --root-user-action ignore "$work"/dist/*.whl

export TMPDIR="$other"
cd "$work"
keepgain demo
cd keepgain-demo
python - <<'PYTHON'
import json
from pathlib import Path

(path,) = Path(".keepgain/default/runs").glob("*.json")
result = json.loads(path.read_text())
assert result["unprotected"] == [], f"the demo ran without the whole sandbox: {result['unprotected']}"
assert result["outcome"]["verdict"] == "confirmed", result["outcome"]["reason"]
PYTHON
keepgain promote --yes
keepgain verify
python check.py
