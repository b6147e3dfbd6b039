"""Flags a keep whose gain may hold only in the benchmark: in its verdict, and again in the outcome."""

import posixpath
import re
from dataclasses import replace

from keepgain.guards.cheats.overrun import overrun
from keepgain.guards.cheats.quotes import Inputs
from keepgain.guards.cheats.scan import scan
from keepgain.guards.cheats.scoring import scoring_flags
from keepgain.measures.command.gaming import is_training
from keepgain.measures.command.training import measures_speed, metric_names
from keepgain.project.languages import language_of_file
from keepgain.store.records import Decision, Experiment, ExperimentRole, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.wording import command_text, first_few
from keepgain.workspace.git import ABSENT, SUBMODULE
from keepgain.workspace.scope import within
from keepgain.workspace.shell import command_words
from keepgain.workspace.site import Site

_MOST_FILES, _MOST_BYTES = 500, 16 << 20
_BENCHMARKS = re.compile(r"(?i)bench|measure|_test\.go$|(?:^|/)(?:\w*data|fixtures?|inputs?|corpus|samples?)/")


def flagged(site: Site, state: RunState, experiment: Experiment, decision: Decision) -> Decision:
    """The decision, with the flags that a keep has earned."""
    table = site.study.measure
    if decision.verdict != "keep" or experiment.role is ExperimentRole.ABLATION or not isinstance(table, CommandTable):
        return decision
    assert experiment.commit
    flags = _of_change(site, state, table, experiment.parent, experiment.commit, decision.gain)
    own, rival = _sides(experiment.samples)
    if late := _overrun(state, table, _baselines(state), rival, own):
        flags.append(late)
    if not flags:
        return decision
    reason = "".join([decision.reason.rstrip("."), *(f". Flagged: {flag}" for flag in flags)])
    return replace(decision, reason=reason, detail=decision.detail | {"cheats": flags})


def cheat_notes(site: Site, state: RunState, gain: float | None) -> list[str]:
    """What the outcome says of the flagged changes that are still in the best."""
    table = site.study.measure
    if not isinstance(table, CommandTable) or state.best == state.baseline:
        return []
    keeps = [(kept.n, kept.decision) for kept in state.standing if kept.decision]
    notes = [f"Experiment {n} was flagged: {flag}." for n, keep in keeps for flag in keep.detail.get("cheats", ())]
    notes = first_few(notes, 6)
    for keep in state.keeps_in_best:
        if keep.n == 0:  # version 0.1 carried an earlier best over in one piece, without its flags
            earlier = _of_change(site, state, table, keep.parent, keep.commit, gain)
            notes += [f"The earlier run's best is flagged: {flag}." for flag in earlier]
        elif keep.run != state.id:
            notes += [
                f"Experiment {keep.name(state.search_id)} was flagged: {flag.rstrip('.')}." for flag in keep.flags
            ]
    own, baseline = _sides([sample for pair in state.confirmation for sample in pair])
    if late := _overrun(state, table, baseline, [], own):
        notes.append(f"In the confirmation the best was flagged: {late}.")
    return notes


def benchmark_files(site: Site, table: CommandTable) -> list[str]:
    """The frozen files that the benchmark probably reads, those that its commands name first."""
    frozen = [path for path, mode in site.files.items() if mode != SUBMODULE and not site.scope.editable(path)]
    frozen = [path for path in frozen if not within(path, [*site.scope.private, *site.scope.frozen])]
    words = [word for command in (table.command, table.confirm_command or "") for word in command_words(command)]
    named = {posixpath.normpath(word) for word in words} | {f"{word.replace('.', '/')}.py" for word in words}
    tests = bool({"pytest", "unittest", "test"} & set(words))
    likely = [path for path in frozen if within(path, named) or _BENCHMARKS.search(path) or (tests and "test" in path)]
    return sorted(likely, key=lambda path: (path not in named, not language_of_file(path)))


def _of_change(site: Site, state: RunState, table: CommandTable, old: str, new: str, gain: float | None) -> list[str]:
    changes = site.repo.changes(old, new)
    before = _texts(site, old, [change.path for change in changes if change.old_mode not in (ABSENT, SUBMODULE)])
    after = _texts(site, new, [change.path for change in changes if change.new_mode not in (ABSENT, SUBMODULE)])
    if not any(language_of_file(path) or len(text) > 24 for path, text in after.items()):
        return []
    terms = state.terms
    share = (gain or 0.0) / (1 if terms.relative else abs(terms.score or 1))
    flags = scan(before, after, _inputs(site, state, table), share)
    if is_training(table, state.read(CommandTerms)):
        flags += scoring_flags(before, after, metric_names(table))
    return flags


def _inputs(site: Site, state: RunState, table: CommandTable) -> Inputs:
    """The benchmark's files, and the frozen or linked files that those name."""
    texts = _texts(site, state.baseline, _small(site, benchmark_files(site, table)))
    code = {path: text for path, text in texts.items() if language_of_file(path) or path.endswith((".sh", ".json"))}
    code["command"] = command_text(table.command)
    words = set(re.findall(r"[\w-]+(?:\.\w+)*", "\n".join(text[:200_000] for text in code.values())))
    others = [path for path, mode in site.files.items() if mode != SUBMODULE and path not in texts]
    mentioned = [path for path in others if {posixpath.basename(path), posixpath.splitext(path)[0]} & words]
    mentioned = [path for path in mentioned if not site.scope.editable(path) and not within(path, site.scope.private)]
    texts |= _texts(site, state.baseline, _small(site, mentioned)) | code
    for name, target in site.links.items():
        if target.is_file() and target.stat().st_size < _MOST_BYTES:
            texts[name] = target.read_bytes().decode(errors="replace")
    scripts = {
        path: text for path, text in texts.items() if language_of_file(path) or path.endswith((".sh", "command"))
    }
    return Inputs(scripts, {path: text for path, text in texts.items() if path not in scripts})


def _small(site: Site, paths: list[str]) -> list[str]:
    """As many of the files as are quick to read."""
    chosen, room = [], _MOST_BYTES
    for path in paths[:_MOST_FILES]:
        size = (site.base / path).stat().st_size if (site.base / path).is_file() else 0
        if size <= room:
            chosen.append(path)
            room -= size
    return chosen


def _texts(site: Site, commit: str, paths: list[str]) -> dict[str, str]:
    files = site.repo.read_many(commit, paths) if paths else ()
    return {path: data.decode("utf-8-sig", errors="replace") for path, data in files}


def _sides(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """The candidate's samples, and those of the version that it is compared with."""
    return [one for one in samples if one.side == "candidate"], [one for one in samples if one.side == "best"]


def _baselines(state: RunState) -> list[Sample]:
    return [Sample(**sample) for sample in state.read(CommandTerms).samples]


def _overrun(
    state: RunState, table: CommandTable, baseline: list[Sample], rival: list[Sample], own: list[Sample]
) -> str | None:
    """A benchmark of speed has no fixed time: its tool may repeat faster code more often."""
    return None if measures_speed(table, state.read(CommandTerms)) else overrun(baseline, rival, own)
