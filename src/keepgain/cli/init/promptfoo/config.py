"""A promptfoo configuration with the files that it names, and the list of what cannot be carried over."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from keepgain.encoding import decode
from keepgain.errors import InputError
from keepgain.store.files import Json

FILE = "file://"
DATA = (".yaml", ".yml", ".json")
CODE = (".py", ".js", ".cjs", ".mjs", ".ts", ".rb", ".sh", ".go")
_DEEPEST = 50


class NotCarried(Exception):
    """A part of the configuration that has no counterpart. Its text names the part, and says why."""


class _Loader(yaml.SafeLoader):
    """YAML 1.2, as promptfoo reads it: `yes`, `no`, `12:30` and a date are text."""


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _tag, _pattern, _first in (
    ("bool", r"[Tt]rue|TRUE|[Ff]alse|FALSE", "tTfF"),
    ("int", r"[-+]?(?:0|[1-9]\d*)", "-+0123456789"),
    ("float", r"[-+]?(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?", "-+0123456789."),
):
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), list(_first))


class Config:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        self.left_out = Counter[str]()
        """What was not carried over, and how often."""
        self.test_files: list[Path] = []
        if path.suffix.lower() not in DATA:
            raise InputError(f"{path} is code, and only YAML or JSON is imported. Save its settings as YAML.")
        keys = self.data(path)
        if not isinstance(keys, dict) or not {"prompts", "tests", "providers", "targets"} & keys.keys():
            raise InputError(f"{path} is no promptfoo configuration: it has neither `prompts` nor `tests`.")
        self.keys: Json = keys

    def text(self, path: Path) -> str:
        try:
            return decode(path.read_bytes()).text
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None

    def data(self, path: Path) -> Any:
        """A YAML or JSON file, with each `$ref` replaced by what it refers to."""
        document = self._parsed(path)
        return self._resolved(document, document, path, 0)

    def paths(self, reference: str, folder: Path | None = None) -> list[Path]:
        """The files that `file://tests/*.yaml`, or a bare path, stands for."""
        name = reference.removeprefix(FILE)
        if "://" in name:
            raise NotCarried(f"{reference}, which is not on this machine")
        if Path(name.rpartition(":")[0] or name).suffix in CODE or name.startswith(("exec:", "package:")):
            raise NotCarried(f"{name}, which is code")
        for root in (folder or self.folder, self.folder):
            whole = root / name
            found = [whole] if whole.is_file() else Path(whole.anchor).glob(str(whole.relative_to(whole.anchor)))
            if files := sorted(path for path in found if path.is_file()):
                return files
        raise NotCarried(f"{name}, which does not exist")

    def loaded(self, value: Any, folder: Path | None = None) -> Any:
        """The content of a `file://`: data from YAML or JSON, and else text. Any other value is as it is."""
        if not isinstance(value, str) or not value.startswith(FILE):
            return value
        path = self.paths(value, folder)[0]
        if path.suffix.lower() in DATA:
            return self.data(path)
        head = path.read_bytes()[:1_000]
        if head.startswith(b"%PDF") or (b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))):
            raise NotCarried(f"{path.suffix or 'binary'} files, since only text is sent")
        return self.text(path).strip()

    def _parsed(self, path: Path) -> Any:
        text = self.text(path)
        try:
            return json.loads(text)  # which may be indented with tabs, as YAML may not
        except (ValueError, RecursionError):
            pass
        try:
            return yaml.load(text, _Loader)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise InputError(f"{path} is neither YAML nor JSON: {' '.join(str(error).split())}") from None

    def _resolved(self, value: Any, document: Any, path: Path, depth: int) -> Any:
        if depth > _DEEPEST:
            raise InputError(f"{path} is nested too deeply, or has a `$ref` that leads back to itself.")
        if isinstance(value, list):
            return [self._resolved(each, document, path, depth + 1) for each in value]
        if not isinstance(value, dict):
            return value
        if not isinstance(reference := value.get("$ref"), str) or reference.startswith(("#/$defs", "#/definitions")):
            return {key: self._resolved(each, document, path, depth + 1) for key, each in value.items()}
        file, _, pointer = reference.removeprefix(FILE).partition("#")
        if file:
            path = path.parent / file
            document = self._parsed(path)
        target = document
        try:
            for key in filter(None, pointer.split("/")):
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{path} has nothing at {reference!r}, to which a `$ref` points.") from None
        return self._resolved(target, document, path, depth + 1)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
