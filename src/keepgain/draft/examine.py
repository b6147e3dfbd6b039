"""Tests a drafted benchmark by running it, on the baseline and on versions that are wrong or slow on purpose."""

import posixpath
import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from keepgain.draft.manifest import FOLDER, HIDDEN, INPUTS, Fault, Manifest, Probe, read_manifest
from keepgain.draft.steadiness import steadiness
from keepgain.errors import InputError
from keepgain.measures.base import Failure
from keepgain.measures.command.bench import CommandBench
from keepgain.measures.difference import Difference, first_difference
from keepgain.proposers.code.blocks import BadEdit, SearchReplace, apply_edits
from keepgain.store.records import Draw
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.study.schema import Study
from keepgain.wording import clip, number, plural
from keepgain.workspace.included import with_included
from keepgain.workspace.scope import within
from keepgain.workspace.site import Site

RUN_SECONDS = 120.0
"""The limit on one run of a draft."""
WORSE_BY = 1.5
"""The factor by which `worsen` must move the number. The writer is asked for 2, which leaves room for noise."""
_SEEDS = 3

Rows = list[tuple[str, str]]
StudyOf = Callable[[Manifest], Study]


@dataclass(frozen=True)
class Passed:
    """A draft that passed every test."""

    folder: Path
    manifest: Manifest
    rows: Rows
    """Each test, with what it showed."""


def examine(project: Site, version: str, folder: Path, study_of: StudyOf) -> Passed:
    """Test the draft in `folder` on this version of the project, in the study that `study_of` makes. Raises `Fault`."""
    manifest = read_manifest(folder)
    study = study_of(manifest)
    limited = study.model_copy(update={"measure": study.measure.model_copy(update={"timeout": RUN_SECONDS})})
    with closing(Site(project.place, limited, project.repo)) as site:
        baseline = with_included(site.repo, version, {FOLDER: folder})
        site.adopt(baseline)
        for name in (INPUTS, HIDDEN):
            if not any(path.startswith(f"{name}/") for path in site.files):
                raise Fault(f"{name}/ holds no file. Put there the material from which the inputs are made.")
        with closing(_bench(site)) as bench:
            rows = _Examination(site, bench, manifest, baseline).rows()
        return Passed(folder, manifest, [*rows, ("Steady enough", steadiness(site, baseline))])


def require_working_project(site: Site, baseline: str) -> None:
    """Refuse a project that fails its own build or checks, since no draft could pass then."""
    site.check_paths()
    with closing(_bench(site)) as bench:
        try:
            bench.copies.of(baseline)
            for keeping in (False, True):
                bench.checks.run(baseline, keeping=keeping)
        except Failure as failure:
            advice = site.shell.sandbox.advice(f"{failure.reason}\n{failure.output}")
            raise InputError(
                f"No benchmark was drafted: on your last commit, {failure.reason}. Mend that, or name other commands "
                f"with --build and --check.{advice}\n{failure.output}".strip()
            ) from None


def _bench(site: Site) -> CommandBench:
    assert isinstance(site.study.measure, CommandTable)
    return CommandBench(site, site.study.measure, CommandTerms(), {})


@contextmanager
def _must_work(what: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Fault(f"{what}: {failure.reason.rstrip('.')}.\n{failure.output}".strip()) from None


class _Examination:
    def __init__(self, site: Site, bench: CommandBench, manifest: Manifest, baseline: str) -> None:
        self._site, self._bench, self._manifest, self._baseline = site, bench, manifest, baseline
        self._seeds = [secrets.randbits(31) for _ in range(_SEEDS)]
        with _must_work("It does not run"):
            self._outputs = [self._output(baseline, seed) for seed in self._seeds]
            self._values = [self._value(baseline, seed) for seed in self._seeds]

    def rows(self) -> Rows:
        return [
            ("Follows the seed", self._follows_the_seed()),
            ("Has hidden inputs", self._has_hidden_inputs()),
            *(("Notices a spoiled result", self._notices(probe)) for probe in self._manifest.spoil),
            ("Measures the editable code", self._measures(self._manifest.worsen)),
        ]

    def _follows_the_seed(self) -> str:
        if not all(output.strip() for output in self._outputs):
            raise Fault("It prints nothing to standard output. Print every result there.")
        with _must_work("It does not run a second time"):
            difference = self._first_change(self._baseline)
        if difference:
            raise Fault(
                f"Two runs with the same $KEEPGAIN_SEED printed different output, first at {difference.where}:\n"
                f"{difference.excerpt}\nTake all randomness from the seed, and print times to standard error only."
            )
        # An output that merely states its seed does not follow it.
        unstated = {output.replace(b"%d" % seed, b"") for seed, output in zip(self._seeds, self._outputs, strict=True)}
        if len(unstated) < _SEEDS:
            raise Fault("It printed the same results for two values of $KEEPGAIN_SEED. Make the inputs from the seed.")
        lines = plural(self._outputs[0].count(b"\n") or 1, "line")
        return f"{lines} of output, the same for one seed and different for {_SEEDS - 1} others"

    def _has_hidden_inputs(self) -> str:
        with _must_work(f"It does not run on {HIDDEN}"):
            hidden = self._output(self._baseline, self._seeds[0], HIDDEN)
        if hidden.replace(HIDDEN.encode(), INPUTS.encode()) == self._outputs[0]:
            raise Fault(
                f"It prints the same for {HIDDEN} as for {INPUTS}. Make the inputs from the folder that is its "
                "argument, and give the two folders different content."
            )
        without = self._version({path: None for path in self._site.files if within(path, [HIDDEN])})
        problem = f"Given {INPUTS}, it must not need {HIDDEN}, which proposers do not have"
        with _must_work(problem):
            if self._differs(self._outputs[0], self._output(without, self._seeds[0])):
                raise Fault(f"{problem}. Without that folder, its output changed.")
        return "they give other output, and the search does not read them"

    def _notices(self, probe: Probe) -> str:
        spoiled = self._edited(probe)
        with _must_work(f"The `spoil` edit {_named(probe)} must build and run to the end"):
            difference = self._first_change(spoiled)
        if difference is None:
            raise Fault(
                f"The output did not change with the `spoil` edit {_named(probe)}. Either the program does not run "
                "that code (it may load an installed or earlier build, or its inputs may never get there), or it does "
                "not print the results in full."
            )
        return f"at {difference.where}, with the edit {_named(probe)}"

    def _measures(self, probe: Probe) -> str:
        worse, metric = self._edited(probe), self._manifest.metric
        with _must_work(f"The `worsen` edit {_named(probe)} must build and run to the end"):
            pairs = [(self._value(self._baseline, seed), self._value(worse, seed)) for seed in self._seeds]
        before, after = (median(side) for side in zip(*pairs, strict=True))
        low, high = (before, after) if self._manifest.direction == "lower" else (after, before)
        change = f"`{metric}` went from {number(before)} to {number(after)} with the edit {_named(probe)}"
        if not high > WORSE_BY * low:
            raise Fault(
                f"{change}, but `worsen` must make it twice as bad. Either the measured part does not run that code, "
                "or most of it is spent elsewhere, or the edit is too weak."
            )
        return change

    def _first_change(self, commit: str) -> Difference | None:
        """The first difference between this version's output and the baseline's, on any of the seeds."""
        pairs = zip(self._seeds, self._outputs, strict=True)
        return next(filter(None, (self._differs(old, self._output(commit, seed)) for seed, old in pairs)), None)

    def _differs(self, expected: bytes, found: bytes) -> Difference | None:
        return first_difference(expected, found, self._manifest.tolerance)

    def _output(self, commit: str, seed: int, inputs: str = INPUTS) -> bytes:
        self._bench.copies.of(commit, spare=[self._baseline])
        return self._bench.checks.printed(commit, self._manifest.output_command(inputs), RUN_SECONDS, seed)

    def _value(self, commit: str, seed: int) -> float:
        self._bench.copies.of(commit, spare=[self._baseline])
        return self._bench.measure(Draw("best", commit, seed)).value

    def _edited(self, probe: Probe) -> str:
        """The baseline with this edit, as a commit."""
        site, path = self._site, posixpath.normpath(probe.file)
        if path not in site.files or not site.scope.editable(path):
            editable = ", ".join(site.study.editable)
            raise Fault(
                f"An edit in draft.toml names {clip(path, 200)}, which is no editable file. Those are: {editable}."
            )
        text = site.repo.read(self._baseline, path).decode(errors="surrogateescape")
        lines = [*probe.search.strip("\n").split("\n"), "=======", *probe.replace.strip("\n").split("\n")]
        try:
            edited = apply_edits([SearchReplace(path, lines)], lambda _: text)[path] or ""
        except BadEdit as error:
            raise Fault(f"An edit in draft.toml cannot be made. {error}") from None
        blob = site.repo.text("hash-object", "-w", "--stdin", data=edited.encode(errors="surrogateescape"))
        return self._version({path: (site.files[path], blob)})

    def _version(self, entries: dict[str, tuple[str, str] | None]) -> str:
        repo = self._site.repo
        return repo.commit(repo.edited(self._baseline, entries), "a test of the drafted benchmark", self._baseline)


def _named(probe: Probe) -> str:
    search, replace = (clip(" ".join(text.split()), 60) for text in (probe.search, probe.replace))
    return f"from `{search}` to `{replace}` in {probe.file}"
