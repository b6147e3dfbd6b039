"""A study of code, from the flags, what is found in the project, and the owner's answers, in that order."""

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from keepgain.cli.init.budget import Workload, with_ceilings
from keepgain.cli.init.command import Answers, study_text
from keepgain.cli.init.questions import asked
from keepgain.cli.init.text import AGENTS, NOBODY, model_with_a_key, proposer_kind
from keepgain.cli.plan_text import table
from keepgain.draft.manifest import FOLDER, MANIFEST
from keepgain.errors import InputError
from keepgain.project import training
from keepgain.project.find import find
from keepgain.project.findings import Benchmark, Findings
from keepgain.project.languages import NAMES
from keepgain.project.sources import without
from keepgain.report.text import printable
from keepgain.study.command import ALL
from keepgain.wording import some

_MAX_TRIED = 3
"""How many benchmarks are run to see what they print, before init gives up on them."""
_UNCOMPARED = (
    "Nothing compares the code's output yet, so a change that the tests miss can be kept. For that, fill in the "
    "`same_output` check in the study."
)
_SCRIPT = re.compile(r"\b(?:python[\d.]*|node|tsx|uv run)(?: -\S+)* (?:\./)?(?!train)([\w.-]+\.(?:py|[cm]?[jt]s))\b")
"""A script at the project's top that a command runs. A training script is left out: it is what such a study edits."""


def init_code(path: Path, given: Answers, *, no_build: bool, yes: bool) -> tuple[str, list[str]]:
    """The study's text, and what to tell the owner of it."""
    found = find(path.resolve().parent, given.goal)
    if not found.language and Path.cwd() in found.root.parents and Path(".git").exists():
        found = find(Path.cwd(), given.goal)  # a study in a folder of its own counts its paths from the root
    if no_build:
        found = replace(found, build="", benchmarks=[replace(one, build="") for one in found.benchmarks])
    given = _with_reading(given, found)
    answers, notes = _filled(given, found), found.notes
    benchmark = None
    is_drafted = (found.root / FOLDER / MANIFEST).exists() and not given.command
    if found.benchmarks and answers.editable and not (given.command or is_drafted):
        benchmark, remarks = _chosen(path, given, answers, found.benchmarks)
        answers = _measuring(given, answers, benchmark) if benchmark else answers
        notes = [*notes, *remarks]
    if not given.editable:
        scoring = [answers.command] if answers.reads or benchmark else []
        answers = replace(answers, editable=_less_scripts(answers, [*scoring, *answers.checks], found))
    elif given.command and answers.checks and not given.checks and (fault := _fault_of_tests(path, answers)):
        # These flags are a whole study, which a finding must not spoil.
        answers = replace(answers, checks=[], include=[])
        notes = [*notes, f"The tests that were found are left out, since {fault}"]
    _show(given, answers, found, benchmark, notes)
    if not (yes or _has_all(given, answers) or (is_drafted and answers.editable)):
        answers = asked(given, answers)
    answers = replace(answers, checks=list(filter(None, answers.checks)))
    answers = replace(answers, proposer="") if answers.proposer == NOBODY else answers
    if not given.editable and answers.proposer and proposer_kind(answers.proposer) == "command":
        own = [f"/{word.removeprefix('./')}" for word in answers.proposer.split()]  # its script is no source
        answers = replace(answers, editable=[line for line in answers.editable if line not in own] or answers.editable)
    if answers.editable and not answers.command and (is_drafted or (answers.goal and _can_draft(answers))):
        from keepgain.cli.init.draft import draft_benchmark

        return draft_benchmark(path, answers, found, yes=yes)
    _refuse_if_incomplete(answers)
    text, lines = with_ceilings(study_text(answers), Workload())
    return text, [*([_UNCOMPARED] if benchmark and benchmark.tool != training.TOOL else []), *lines]


def _with_reading(given: Answers, found: Findings) -> Answers:
    """The flags. A --command that runs a training script gets the score that it prints, and not its wall time."""
    words = given.command.split()
    for one in found.benchmarks if not given.reads else []:
        if one.tool == training.TOOL and one.command.split()[-1] in words:
            print(printable(f"The metric is {one.metric}, which the script prints. Name another with --metric."))
            return replace(given, metric=one.metric or "", direction=given.direction or one.direction, pick="last")
    return given


def _filled(given: Answers, found: Findings) -> Answers:
    """The flags, and where they are silent, the findings. The benchmark comes later."""
    at_hand = next(filter(shutil.which, AGENTS), None) or model_with_a_key() or ""
    is_by_hand = given.command and given.editable and not given.goal
    answers = replace(given, proposer=given.proposer or ("" if is_by_hand else at_hand))
    if given.command and given.editable:
        # The owner has said how it is measured, perhaps by timing the build, so only the tests get what was found.
        steps = [f'export {name}="{value.replace("{root}", "$PWD")}"' for name, value in found.env.items()]
        steps += [found.build] if found.build and found.build != given.build else []
        tests = [" && ".join([*steps, test]) for test in found.tests]
        return replace(answers, checks=given.checks or tests, include=[] if given.checks else found.untracked)
    return replace(
        answers,
        editable=given.editable or found.sources,
        checks=given.checks or found.tests,
        build=given.build or found.build,
        include=found.untracked,
        link=given.link or found.data,
        env=found.env,
    )


def _less_scripts(answers: Answers, commands: list[str], found: Findings) -> list[str]:
    """The sources, less the scripts that score or test them, unless nothing else would be left.

    The training script that is measured stays, since it is what the study improves."""
    sources, trained = answers.editable, set(_SCRIPT.findall(answers.command)) & set(found.training)
    scripts = [name for command in commands for name in _SCRIPT.findall(command) if name not in trained]
    return without(sources, [name for name in scripts if (found.root / name).is_file()]) or sources


def _fault_of_tests(path: Path, answers: Answers) -> str:
    from keepgain.cli.init.probe import failed_check

    print("Running the project's tests once...", file=sys.stderr)
    return failed_check(path, answers)


def _measuring(given: Answers, answers: Answers, benchmark: Benchmark) -> Answers:
    return replace(
        answers,
        command=benchmark.command,
        build=given.build or benchmark.build or answers.build,
        metric=given.metric if given.reads else benchmark.metric or "",
        direction=given.direction or benchmark.direction,
        pick=benchmark.pick or "",
    )


def _chosen(
    path: Path, given: Answers, answers: Answers, benchmarks: list[Benchmark]
) -> tuple[Benchmark | None, list[str]]:
    """The first benchmark that can be read, and a remark on each before it."""
    from keepgain.cli.init.probe import Unreadable, probed, with_peers

    remarks: list[str] = []
    for tried, benchmark in enumerate(benchmarks[:_MAX_TRIED], 1):
        if benchmark.metric is not None or (given.reads and given.direction):
            lacking = [f"The benchmark needs {benchmark.lacks}, which is not installed."] if benchmark.lacks else []
            return benchmark, [*remarks, *lacking]
        print(printable(f"Running `{benchmark.command}` once, to see what it prints..."), file=sys.stderr)
        try:
            measuring = _measuring(given, answers, benchmark)
            return with_peers(path, measuring, probed(path, measuring, benchmark), benchmarks[tried:]), remarks
        except (Unreadable, InputError) as error:
            remarks.append(f"`{benchmark.command}` gave no number: {error}")
    # One that the project declares is worth mending. Its wall time could be the wrong thing to measure.
    declared = next((benchmark for benchmark in benchmarks if not benchmark.guessed), None)
    return declared and replace(declared, metric=declared.metric or ALL), remarks


def _has_all(given: Answers, answers: Answers) -> bool:
    """Whether no question is needed. With neither a goal nor a command, the owner is asked about each finding."""
    if given.command:
        return bool(given.editable or (answers.editable and (given.direction or not given.reads)))
    return bool(given.goal and answers.editable and (answers.command or _can_draft(answers)))


def _can_draft(answers: Answers) -> bool:
    return proposer_kind(answers.proposer) != "command"


def _show(given: Answers, answers: Answers, found: Findings, benchmark: Benchmark | None, notes: list[str]) -> None:
    """Print what the study takes from the project, and not from a flag."""
    rows = [
        ("Language", NAMES[found.language] if found.language else ""),
        ("Sources", "" if given.editable else ", ".join(answers.editable)),
        ("Dependencies", some(found.dependencies)),
        ("Data", "" if given.link else some(answers.link)),
        ("Uncommitted", some(answers.include)),
        ("Build", "" if given.build else answers.build),
        *(("Tests", check) for check in ([] if given.checks else answers.checks)),
    ]
    if found.language and not answers.checks:
        rows.append(("Tests", "none. Name them with --check"))
    if benchmark:
        rows.append(("Benchmark", f"{benchmark.tool}: {benchmark.command}"))
        if benchmark.unread and not given.reads:
            advice = "The wall time includes its start-up. To measure its own time, give --regex."
            notes = [*notes, f"The benchmark prints `{benchmark.unread}`, which is not read. {advice}"]
        rows.append(("Metric", "" if given.reads else f"{_metric(answers, benchmark)}; {answers.direction} is better"))
        others = [one.command for one in found.benchmarks if benchmark.guessed or not one.guessed]
        others = [command for command in others if f"{command} " not in f"{benchmark.command} "]
        rows += [("Not used", command) for command in others[:_MAX_TRIED]]
    elif found.language and not given.command:
        rows.append(("Benchmark", f"the draft in {FOLDER}/" if (found.root / FOLDER / MANIFEST).exists() else "none"))
    rows.append(("Proposer", "" if given.proposer else answers.proposer))
    if rows := [(label, text) for label, text in rows if text]:
        print(printable(f"Found\n{table(rows)}"))
    for note in notes:
        print(printable(note))
    sys.stdout.flush()  # questions follow on the other stream


def _metric(answers: Answers, benchmark: Benchmark) -> str:
    if answers.metric == ALL:
        return benchmark.narrowed or "every benchmark that it prints"
    return some(answers.metric) if isinstance(answers.metric, list) else answers.metric or "its wall time"


def _refuse_if_incomplete(answers: Answers) -> None:
    if answers.editable and not answers.command:
        lacking = [] if answers.goal else ["give --goal"]
        if not _can_draft(answers):
            lacking.append(f"install one of {', '.join(AGENTS)}, set a model's key, or name a model with --proposer")
        from keepgain.draft.drafting import GUIDE

        raise InputError(
            "A study needs a benchmark, and none was found. There are three ways to get one.\n"
            "  Name yours with --command, such as --command 'python bench.py'.\n"
            f"  To have one drafted, {', and '.join(lacking)}.\n"
            f"  To write one that keepgain tests, put it in {FOLDER}/ and run this again. The guide is {GUIDE}; "
            "`keepgain skill install` gives it to the agent in your chat."
        )
    needed = {"--command": answers.command, "--editable": answers.editable}
    needed |= {"--direction": answers.direction} if answers.reads else {}
    if missing := [flag for flag, value in needed.items() if not value]:
        raise InputError(
            f"A study needs {' and '.join(missing)}. For example: keepgain init --command 'python bench.py' "
            "--metric ms --direction lower --editable 'src/**'. For a prompt, give --cases; for a skill, its folder."
        )
