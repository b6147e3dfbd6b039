"""Twenty real programs for `profiles.py`, each with a workload and the function that gets a hot spot."""
# ruff: noqa: E501

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Program:
    source: str
    """`pip:<module>`, `npm:<a module that npm itself ships>`, `go:<a standard package>` or `<owner>/<repository>`."""
    file: str
    function: str
    command: str
    files: dict[str, str]
    build: str = ""
    take: dict[str, str] = field(default_factory=dict)
    """Of a repository, the files and folders to copy, each with its new place."""


def python(module, file, function, setup, work, times, command):
    body = f"{setup}\ndef work():\n    for _ in range({times}):\n        {work}\n"
    files = {
        "bench.py": f"{body}if __name__ == '__main__':\n    work()\n",
        "bench.sh": "set -e\nPYTHONPATH=. python bench.py | cat\n",
        "test_plain.py": "import bench\ndef test_work():\n    bench.work()\n",
        "test_timed.py": "import bench\ndef test_work(benchmark):\n    benchmark.pedantic(bench.work, rounds=2)\n",
        "pool.py": "import bench, multiprocessing\np = multiprocessing.Process(target=bench.work)\np.start()\np.join()\n",
        "thread.py": "import bench, threading\nthreading.Thread(target=bench.work).start()\n",
    }
    return Program(f"pip:{module}", f"{module}/{file}", function, command, files)


def node(module, file, function, work, times, command):
    files = {
        "bench.js": f"const lib = require('./lib');\nfor (let i = 0; i < {times}; i++) {{ {work} }}\n",
        "bench.mjs": "import './bench.js';\nprocess.exit(0);\n",
        "bench.sh": "set -e\nnode bench.js | cat\n",
        "work.test.js": "require('node:test')('work', () => { require('./bench.js') });\n",
        "worker.js": "new (require('worker_threads').Worker)('./bench.js');\n",
        "package.json": '{"name": "planted", "version": "1.0.0", "scripts": {"bench": "node bench.js"}}\n',
    }
    return Program(f"npm:{module}", f"lib/{file}", function, command, files)


def rust(source, crate, file, function, work, command, build):
    manifest = (
        f'[package]\nname = "{crate}"\nversion = "1.0.0"\nedition = "2021"\n[features]\ndefault = ["std"]\nstd = []\n'
    )
    manifest += (
        '[lib]\npath = "lib/lib.rs"\n[[bench]]\nname = "work"\nharness = false\n[profile.release]\nstrip = true\n'
    )
    main = f"fn main() {{ for i in 0..400000 {{ std::hint::black_box({work}); }} }}\n"
    files = {"Cargo.toml": manifest, "benches/work.rs": main, "examples/work.rs": main}
    files[".gitignore"] = "target\nCargo.lock\n"
    return Program(source, f"lib/{file}", function, command, files, build, {"src": "lib"})


def go(package, file, function, work, command, build=""):
    imports = 'import (\n"strings"\nlib "example.com/planted/lib"\n)\n'
    files = {
        "go.mod": "module example.com/planted\ngo 1.25\n",
        "main.go": f"package main\n{imports}func work() {{ {work} }}\nfunc main() {{ for range 1500 {{ work() }} }}\n",
        "main_test.go": 'package main\nimport "testing"\nfunc BenchmarkWork(b *testing.B) { for range b.N { work() } }\n',
    }
    return Program(f"go:{package}", f"lib/{file}", function, command, files, build)


def c(source, take, file, function, header, work, times, build, files=None):
    main = f'#include <stdlib.h>\n#include <string.h>\n#include "lib/{header}"\n'
    main += "static int seen(void *a, const char *b, const char *c, const char *d) { return 1; }\n"
    main += f"int main(void) {{ for (int i = 0; i < {times}; i++) {{ {work} }} return 0; }}\n"
    places = {name: f"lib/{name}" for name in take}
    return Program(source, f"lib/{file}", function, "./bench", {"main.c": main, **(files or {})}, build, places)


CODE = "import inspect, textwrap\ntext = inspect.getsource(textwrap)"
DOCUMENT = "text = '# Title\\n\\nSome *text* with `code` and [a link](x).\\n\\n- one\\n- two\\n\\n' * 50"
JSON = r'"{\"a\":[1,2.5,300,true,null],\"b\":{\"c\":\"some text\",\"d\":[\"x\",\"y\"]}}"'
CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(planted C)\nadd_executable(bench main.c lib/cJSON.c)\n"
CJSON = ("DaveGamble/cJSON", ["cJSON.c", "cJSON.h"], "cJSON.c")

# fmt: off
PROGRAMS = [
    python("pygments", "formatters/html.py", "_format_lines", f"{CODE}\nimport pygments.lexers as x, pygments.formatters as f, pygments",
           "pygments.highlight(text, x.PythonLexer(), f.HtmlFormatter())", 15, "python bench.py"),
    python("markdown_it", "rules_inline/backticks.py", "backtick", f"{DOCUMENT}\nimport markdown_it",
           "markdown_it.MarkdownIt().render(text)", 30, "sh bench.sh"),
    python("jinja2", "lexer.py", "wrap", "import jinja2",
           "jinja2.Template('{% for a in b %}{{ a | upper }}{% endfor %}' * 9).render(b='xyz')", 100,
           "python -m pytest -q -p no:cacheprovider test_plain.py"),
    python("tomlkit", "parser.py", "_parse_number", "import tomlkit",
           "tomlkit.parse(''.join(f'k{n} = [{n}, 2.5]\\n' for n in range(50)))", 40,
           "python -m pytest -q -p no:cacheprovider --benchmark-only test_timed.py"),
    python("yaml", "scanner.py", "fetch_plain", "import yaml", "yaml.safe_load('- a: [1, b]\\n' * 50)", 40, "python pool.py"),
    python("jmespath", "visitor.py", "visit_projection", "import jmespath",
           "jmespath.search('a[*].b[?c > `1`].c', {'a': [{'b': [{'c': 2}] * 5}] * 5})", 100, "python bench.py"),
    python("pathspec", "util.py", "normalize_file", "import pathspec\nspec = pathspec.GitIgnoreSpec.from_lines(['*.py', 'a/**/b', '!c'])",
           "spec.match_file('a/x/y/z.txt')", 200000, "python thread.py"),
    node("semver", "internal/parse-options.js", "parseOptions", "lib.satisfies(`1.${i}.0`, `^1.${i % 900}.0 || ~2`)", 40000, "node bench.js"),
    node("ini", "lib/ini.js", "unsafe", "lib.parse('[a]\\nb = c\\nd = \"e\"\\n'.repeat(20))", 8000, "npm run -s bench"),
    node("postcss-selector-parser", "dist/tokenize.js", "consumeWord", "lib().processSync('a.b > c[d=e]:not(.f), #g')", 15000, "sh bench.sh"),
    node("spdx-expression-parse", "scan.js", "operator", "lib('(MIT OR Apache-2.0) AND BSD-3-Clause')", 8000, "node --test work.test.js"),
    node("hosted-git-info", "lib/parse-url.js", "safeUrl", "lib.fromUrl(`git@github.com:a/b${i}.git`).https()", 50000, "node worker.js"),
    node("cssesc", "cssesc.js", "merge", "lib(`some 'text' © ${i}`.repeat(5))", 80000, "node bench.mjs"),
    c(*CJSON, "parse_number", "cJSON.h", f"cJSON_Delete(cJSON_Parse({JSON}));", 200000, "cc -O2 -o bench main.c lib/cJSON.c -lm"),
    c(*CJSON, "print_string_ptr", "cJSON.h", f"cJSON *j = cJSON_Parse({JSON}); free(cJSON_Print(j)); cJSON_Delete(j);", 100000,
      "cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build && cp build/bench .", {"CMakeLists.txt": CMAKE}),
    c("benhoyt/inih", ["ini.c", "ini.h"], "ini.c", "ini_lskip", "ini.h", r'ini_parse_string("[a]\nb = c\n; d\ne = f\n", seen, 0);', 1000000,
      "make", {"Makefile": "bench: main.c lib/ini.c\n\tgcc -O3 -no-pie -o $@ $^\n"}),
    rust("dtolnay/semver", "semver", "parse.rs", "numeric_identifier", 'semver::VersionReq::parse(&format!(">=1.{i}, <2")).is_ok()',
         "cargo bench -q --offline --bench work", "cargo bench -q --offline --no-run --bench work"),
    rust("maciejhirsz/json-rust", "json", "object.rs", "hash_key", f"json::parse({JSON}).unwrap().len() + i",
         "cargo run -q --offline --release --example work", "cargo build -q --offline --release --example work"),
    go("encoding/csv", "reader.go", "readLine", r'lib.NewReader(strings.NewReader(strings.Repeat("a,\"b c\",d\n", 900))).ReadAll()',
       "go test -run '^$' -bench . -benchtime 1500x ."),
    go("regexp/syntax", "parse.go", "literal", 'lib.Parse(strings.Repeat("(ab|c+)d[e-g]*", 100), lib.Perl)', "./bench", "go build -o bench ."),
]
# fmt: on
