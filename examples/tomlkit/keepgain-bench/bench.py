"""Time tomlkit on generated project files, lock files and settings, and print all that it returns."""

import os
import random
import sys
import time
import tomllib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import tomlkit

folder = Path(sys.argv[1])
WORDS = (folder / "words.txt").read_text(encoding="utf-8").split()
PHRASES = (folder / "phrases.txt").read_text(encoding="utf-8").splitlines()
rng = random.Random(int(os.environ.get("KEEPGAIN_SEED", "0")))


def names(n):
    return [word + rng.choice(["", "", "-", "_"]).join(["", rng.choice(WORDS)]) for word in rng.sample(WORDS, n)]


def sentence(n=7):
    return " ".join(rng.choices(WORDS, k=n))


def version():
    return f"{rng.randrange(5)}.{rng.randrange(30)}.{rng.randrange(12)}"


def quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\t", "\\t") + '"'


def array(values):
    return "[\n" + "".join(f"    {v},{rng.choice([''] * 7 + ['  # ' + sentence(3)])}\n" for v in values) + "]"


def scalar(kind):
    day = f"20{rng.randrange(10, 30)}-{rng.randrange(1, 13):02}-{rng.randrange(1, 29):02}"
    return [
        lambda: str(rng.randrange(10000)),
        lambda: rng.choice(["true", "false"]),
        lambda: quoted(rng.choice(WORDS)),
        lambda: f"{rng.uniform(-50, 50):.3f}",
        lambda: quoted(rng.choice(PHRASES)),
        lambda: f"'{sentence(2)}'",
        lambda: rng.choice([day, f"{day}T07:32:00Z", f"{day} 23:10:05.25+02:00", "07:45:00"]),
        lambda: rng.choice([f"{rng.randrange(10**7):_}", hex(rng.randrange(4096)), "1e-3", "0o755"]),
        lambda: "[" + ", ".join(str(rng.randrange(900)) for _ in range(4)) + "]",
        lambda: rng.choice(["true", "false"]),
    ][kind % 10]()


def settings(n):
    return [f"{key} = {scalar(i)}{rng.choice([''] * 4 + ['  # ' + sentence(4)])}" for i, key in enumerate(names(n))]


def project():
    lines = [f"# {sentence()}", "[project]", f'name = "{names(1)[0]}"', f'version = "{version()}"']
    lines += [f'description = """\n{sentence()}\n{sentence()}"""', f'authors = [{{ name = "{sentence(2)}" }}]']
    lines += ["dependencies = " + array(f'"{name}>={version()}"' for name in names(10)), "", "[project.urls]"]
    lines += [f'"{name} page" = "https://example.org/{name}"' for name in names(3)]
    for tool in names(3):
        lines += ["", f"# {sentence()}", f"[tool.{tool}]", *settings(5), "", f"[tool.{tool}.options]", *settings(3)]
    lines += ["", "[dependencies]"]
    lines += [f'{name} = {{ version = "{version()}", features = ["{sentence(1)}"] }}' for name in names(5)]
    return "\n".join(lines) + "\n"


def lock():
    lines = [f"# {sentence()}", "version = 1"]
    for name in names(7):
        lines += ["", "[[package]]", f'name = "{name}"', f'version = "{version()}"', "optional = false"]
        files = (f'{{file = "{name}-{version()}.whl", hash = "sha256:{rng.getrandbits(256):064x}"}}' for _ in range(3))
        lines += ["files = " + array(files), "", "[package.dependencies]"]
        lines += [f'{other} = ">={version()}"' for other in names(2)]
    return "\n".join(lines) + "\n"


def config():
    lines = settings(10)
    for name in names(3):
        lines += ["", f"# {sentence()}", f"# {sentence()}", f"[{name}-settings]", *settings(10)]
        lines += [f"limits.{key} = {scalar(0)}" for key in names(2)]
    return "\n".join(lines) + "\n"


def use(text):
    """Read a file, change it and write it back; then write its data as a new file."""
    document = tomlkit.parse(text)
    data = document.unwrap()
    document["edited"] = True
    return data, tomlkit.dumps(document), tomlkit.dumps(data)


def unusual(text):
    try:
        document = tomlkit.parse(text)
        return document.unwrap(), document.as_string(), tomlkit.dumps(document.unwrap(), sort_keys=True)
    except Exception as error:
        return type(error).__name__, str(error)


def damaged(text):
    """Return a few lines of a document with one character added, replaced or removed, or cut short."""
    lines = text.splitlines(keepends=True)
    first = rng.choice([i for i, line in enumerate(lines) if line[0] not in " ]"])
    text = "".join(lines[first : first + 3])
    at = rng.randrange(len(text))
    mark = rng.choice([*"\"'\\[]{}=.,#_ \t\r\n\0\x7f\x1fé0e-", "", "\r\n", '"""'])
    return text[:at] + mark + rng.choice([text[at:], text[at + 1 :], ""])


texts = [make() for _ in range(8) for make in (project, lock, config)]
results, spent, yardstick = [], 0.0, 0.0
for text in texts:
    # A shared machine changes speed from moment to moment, so fixed work is timed beside each document.
    before = time.process_time()
    for _ in range(2):
        tomllib.loads(text)
    start = time.process_time()
    results.append(use(text))
    spent, yardstick = spent + time.process_time() - start, yardstick + start - before
print(f"METRIC relative_time={spent / yardstick:.5f}", file=sys.stderr)
print(f"METRIC ms={spent * 1000:.3f}", file=sys.stderr)

for number, result in enumerate(results):
    print(number, ascii(result))
odd = ["", "a = 1\na = 2", "[a]\n[b]\n[a.c]\nx = inf", "a = " + "[" * 120, "a = '''\n''x'''", 'a = "\\u00e9\\x41"']
odd += [rng.choice(texts).replace("\n", "\r\n"), *(damaged(rng.choice(texts)) for _ in range(150))]
for text in odd:
    print(ascii(text[:60]), ascii(unusual(text)))
