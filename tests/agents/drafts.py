"""Small projects with no benchmark, each with a draft of one. All list a line's distinct words, slowly."""

import textwrap

import tomlkit

MATERIAL = {"inputs/words": "ant bee cat dog eel fox\n", "hidden/words": "gnu hen ibis jay koi lynx\n"}


def manifest(run, file, spoil, worsen, **keys):
    def edit(pair):
        return {"file": file, "search": pair[0], "replace": pair[1]}

    return tomlkit.dumps({"run": run, **keys, "spoil": [edit(spoil)], "worsen": edit(worsen)})


def in_folder(draft):
    return {f"keepgain-bench/{name}": textwrap.dedent(text).lstrip("\n") for name, text in draft.items()}


def reply(draft):
    files = "".join(f"=== FILE {path} ===\n{text}=== END ===\n" for path, text in in_folder(draft).items())
    return f"Here it is.\n\n{files}\nThat should do."


PYTHON = {
    "pyproject.toml": '[project]\nname = "words"\nversion = "1"\n',
    "src/words/__init__.py": """
        def distinct(line):
            found = []
            for word in line.split():
                for other in found:
                    if other == word:
                        break
                else:
                    found.append(word)
            return found
        """,
    "tests/test_words.py": """
        import sys

        sys.path.insert(0, "src")
        from words import distinct


        def test_it_drops_repeats():
            assert sorted(distinct("b a b")) == ["a", "b"]
        """,
}
# It counts the lines that run, so that the load on the machine cannot fail a test.
PYTHON_BENCH = """
    import os, random, sys

    sys.path.insert(0, "src")
    from words import distinct

    chance = random.Random(os.environ.get("KEEPGAIN_SEED", "0"))
    words = [word + str(n) for word in open(sys.argv[1] + "/words").read().split() for n in range(4)]
    lines = [" ".join(chance.sample(words, len(words)) * 2) for _ in range(5)]
    steps = 0


    def count(frame, event, argument):
        global steps
        steps += 1
        return count


    sys.settrace(count)
    results = [distinct(line) for line in lines]
    sys.settrace(None)
    print(f"METRIC steps={steps}", file=sys.stderr)
    for result in results:
        print(result)
    """
PYTHON_EDITS = {
    "spoil": ("found.append(word)", "found.insert(0, word)"),
    "worsen": ("    found = []", "    found = []\n    for _ in range(3000):\n        pass"),
}


def python_draft(old="", new="", **keys):
    """The draft for PYTHON, with one change to its program or other keys in its draft.toml."""
    assert old in PYTHON_BENCH
    keys = {"run": "python keepgain-bench/bench.py", "file": "src/words/__init__.py", "metric": "steps"} | keys
    program = PYTHON_BENCH.replace(old, new) if old else PYTHON_BENCH
    return MATERIAL | {"bench.py": program, "draft.toml": manifest(**(PYTHON_EDITS | keys))}


NODE = {
    "package.json": '{"name": "words", "type": "module", "main": "src/index.js"}',
    "src/index.js": """
        export function distinct(line) {
          const found = [];
          for (const word of line.split(" ")) if (!found.includes(word)) found.push(word);
          return found;
        }
        """,
}
NODE_DRAFT = MATERIAL | {
    "bench.mjs": """
        import { readFileSync } from "node:fs";
        import { distinct } from "../src/index.js";

        let state = Number(process.env.KEEPGAIN_SEED ?? 0) % 2147483646 + 1;
        const next = () => (state = (state * 48271) % 2147483647);
        const words = readFileSync(`${process.argv[2]}/words`, "utf8").trim().split(" ");
        const line = () => Array.from({ length: 1200 }, () => words[next() % 6] + (next() % 1000)).join(" ");
        const lines = Array.from({ length: 6 }, line);
        const began = process.cpuUsage();
        const results = lines.map(distinct);
        const used = process.cpuUsage(began);
        console.error(`METRIC ms=${(used.user + used.system) / 1000}`);
        for (const result of results) console.log(result.join(" "));
        """,
    "draft.toml": manifest(
        "node keepgain-bench/bench.mjs",
        "src/index.js",
        ("found.push(word)", "found.unshift(word)"),
        (
            "  return found;",
            "  for (let n = 0; n < 5; n++) found.filter((word) => found.includes(word));\n  return found;",
        ),
    ),
}

RUST = {
    "Cargo.toml": '[package]\nname = "words"\nversion = "0.1.0"\nedition = "2021"\n',
    ".gitignore": "/target\n",
    "src/lib.rs": """
        pub fn distinct(line: &str) -> Vec<&str> {
            let mut found = Vec::new();
            for word in line.split(' ') {
                if !found.contains(&word) {
                    found.push(word);
                }
            }
            found
        }
        """,
}
RUST_DRAFT = MATERIAL | {
    "main.rs": """
        fn main() {
            let seed: u64 = std::env::var("KEEPGAIN_SEED").map_or(0, |seed| seed.parse().unwrap());
            let mut state = seed % 2147483646 + 1;
            let mut next = || { state = state * 48271 % 2147483647; state as usize };
            let text = std::fs::read_to_string(std::env::args().nth(1).unwrap() + "/words").unwrap();
            let words: Vec<&str> = text.split_whitespace().collect();
            let mut line = || (0..1500).map(|_| format!("{}{}", words[next() % 6], next() % 1000)).collect::<Vec<_>>();
            let lines: Vec<String> = (0..6).map(|_| line().join(" ")).collect();
            extern "C" { fn clock() -> std::ffi::c_long; }
            let began = unsafe { clock() };
            let results: Vec<_> = lines.iter().map(|line| words::distinct(line)).collect();
            eprintln!("METRIC ms={}", (unsafe { clock() } - began) as f64 / 1000.0);
            results.iter().for_each(|result| println!("{result:?}"));
        }
        """,
    "draft.toml": manifest(
        "target/keepgain-bench",
        "src/lib.rs",
        ("found.push(word);", "found.insert(0, word);"),
        (
            "        if !found",
            "        for _ in 0..5 { std::hint::black_box(std::hint::black_box(&found).contains(&word)); }\n"
            "        if !found",
        ),
        build="rustc -O --edition 2021 keepgain-bench/main.rs --extern words=target/release/libwords.rlib "
        "-L target/release/deps -o target/keepgain-bench",
    ),
}

GO = {
    "go.mod": "module example.com/words\n\ngo 1.21\n",
    "words.go": """
        package words

        import (
            "slices"
            "strings"
        )

        func Distinct(line string) []string {
            var found []string
            for _, word := range strings.Fields(line) {
                if !slices.Contains(found, word) {
                    found = append(found, word)
                }
            }
            return found
        }
        """,
}
GO_DRAFT = MATERIAL | {
    "main.go": """
        package main

        import (
            "fmt"
            "math/rand"
            "os"
            "strconv"
            "strings"
            "syscall"

            "example.com/words"
        )

        func used() float64 {
            var usage syscall.Rusage
            syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
            return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
        }

        func main() {
            seed, _ := strconv.ParseInt(os.Getenv("KEEPGAIN_SEED"), 10, 64)
            chance := rand.New(rand.NewSource(seed))
            text, _ := os.ReadFile(os.Args[1] + "/words")
            stems, lines := strings.Fields(string(text)), make([]string, 6)
            for n := 0; n < 9000; n++ {
                lines[n%6] += fmt.Sprint(stems[chance.Intn(6)], chance.Intn(1000), " ")
            }
            var results [][]string
            began := used()
            for _, line := range lines {
                results = append(results, words.Distinct(line))
            }
            fmt.Fprintf(os.Stderr, "METRIC ms=%.3f\\n", used()-began)
            fmt.Println(results)
        }
        """,
    "draft.toml": manifest(
        "build/keepgain-bench",
        "words.go",
        ("append(found, word)", "append(found, strings.ToUpper(word))"),
        (
            "    return found",
            "    for range [5]int{} { for _, w := range found { if !slices.Contains(found, w) { return nil } } }\n"
            "    return found",
        ),
        build="go build -o build/keepgain-bench ./keepgain-bench",
    ),
}

C = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(words C)\nadd_library(words src/words.c)\n",
    "src/words.c": """
        #include <string.h>

        int distinct(char **words, int count) {
            int found = 0;
            for (int at = 0; at < count; at++) {
                int other = 0;
                while (other < found && strcmp(words[other], words[at])) other++;
                if (other == found) words[found++] = words[at];
            }
            return found;
        }
        """,
}
C_DRAFT = MATERIAL | {
    "bench.c": """
        #include <stdio.h>
        #include <stdlib.h>
        #include <time.h>

        int distinct(char **words, int count);

        int main(int argc, char **argv) {
            static char path[4096], stems[6][16], text[4000][32], *words[4000];
            srand(getenv("KEEPGAIN_SEED") ? atoi(getenv("KEEPGAIN_SEED")) : 0);
            snprintf(path, sizeof path, "%s/words", argv[1]);
            FILE *file = fopen(path, "r");
            for (int n = 0; n < 6; n++) if (fscanf(file, "%15s", stems[n]) != 1) return 1;
            for (int n = 0; n < 4000; n++) sprintf(words[n] = text[n], "%s%d", stems[rand() % 6], rand() % 10000);
            clock_t began = clock();
            int found = distinct(words, 4000);
            fprintf(stderr, "METRIC ms=%.3f\\n", (clock() - began) * 1000.0 / CLOCKS_PER_SEC);
            for (int n = 0; n < found; n++) puts(words[n]);
        }
        """,
    "draft.toml": manifest(
        "build/keepgain-bench",
        "src/words.c",
        ("words[found++] = words[at];", "words[found++] = words[at] + 1;"),
        ("        int other = 0;", "        for (volatile int n = 0; n < 100000; n++);\n        int other = 0;"),
        build="cc -O2 keepgain-bench/bench.c build/libwords.a -o build/keepgain-bench",
    ),
}
