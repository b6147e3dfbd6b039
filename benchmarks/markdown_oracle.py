"""Says whether the library in the working folder renders a corpus as it did, without keepgain or the example's check.

The corpus is every source text in the library's own tests, under each of the example's sets of extensions, and the
example's 67 real documents under the fullest. `record FILE` stores the pages, with the lines that each ran.
`compare FILE PATH LINE` renders the pages that ran this line, and prints `same`, `changed` or `raised`.
"""

import ast
import json
import pickle
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

sys.path[:1] = [str(Path.cwd()), "bench"]


def test_sources():
    for path in sorted(Path("tests").rglob("*.py")):
        for call in ast.walk(ast.parse(path.read_bytes())):
            if getattr(getattr(call, "func", None), "attr", "") in ("assertMarkdownRenders", "convert") and call.args:
                source = call.args[0]
                if isinstance(source, ast.Constant) and isinstance(source.value, str):
                    yield source.value
                elif isinstance(source, ast.Call) and source.args and isinstance(source.args[0], ast.Constant):
                    yield textwrap.dedent(source.args[0].value).strip()
    yield from (path.read_text(errors="replace") for path in sorted(Path("tests").rglob("*.t*xt")))


def record(file):
    from same_output import SETUPS, render

    for setup in SETUPS:  # what runs on import is left out of the lines
        render("text", setup)
    library, lines, pages, pages_of = f"{Path('markdown').resolve()}/", set(), [], defaultdict(list)

    def note(frame, event, argument):
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return note

    cases = [(text, setup) for text in sorted(set(test_sources()), key=len) for setup in SETUPS]
    cases += [(path.read_text(encoding="utf-8"), SETUPS[2]) for path in sorted(Path("bench").glob("*/*.md"))]
    for text, setup in cases:
        lines.clear()
        sys.settrace(lambda frame, *_: note if frame.f_code.co_filename.startswith(library) else None)
        page = render(text, setup)
        sys.settrace(None)
        for name, number in lines:
            pages_of[f"markdown/{name.removeprefix(library)}", number].append(len(pages))
        pages.append((text, setup, page))
    Path(file).write_bytes(pickle.dumps((pages, pages_of)))
    print(json.dumps({"pages": len(pages), "lines": sorted(pages_of)}))


def compare(file, path, line):
    import markdown

    pages, pages_of = pickle.loads(Path(file).read_bytes())
    for text, setup, page in (pages[index] for index in pages_of[path, int(line)]):
        try:
            now = markdown.markdown(text, extensions=[f"markdown.extensions.{name}" for name in setup.split()])
        except Exception as error:
            if type(error).__name__ != page:
                return print("raised")
        else:
            if now != page:
                return print("changed")
    return print("same")


if __name__ == "__main__":
    {"record": record, "compare": compare}[sys.argv[1]](*sys.argv[2:])
