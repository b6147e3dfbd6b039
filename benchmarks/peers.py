"""The peers, from PyPI, in a venv of their own under .tools/."""

import subprocess
import sys
from pathlib import Path

VENV = Path(__file__).resolve().parents[1] / ".tools" / "peers"
VERSIONS = {"gepa": "0.1.4", "hillclimbanything": "0.2.0"}


def python():
    """The venv's interpreter. The first call installs the peers."""
    interpreter = VENV / "bin" / "python"
    if not all(any(VENV.glob(f"lib/*/site-packages/{name}-{version}.dist-info")) for name, version in VERSIONS.items()):
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
        wanted = [f"{name}=={version}" for name, version in VERSIONS.items()]
        subprocess.run([interpreter, "-m", "pip", "install", "-q", "--disable-pip-version-check", *wanted], check=True)
    return interpreter


def importable():
    """Let this process import the peers, which are pure Python and need no other package."""
    python()
    folder = str(next(VENV.glob("lib/*/site-packages")))
    if folder not in sys.path:
        sys.path.append(folder)


class Quiet:
    """A logger for gepa."""

    def log(self, message):
        pass
