"""Measures one version, or two against each other, with the study's measure."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from keepgain.compare.aside import VersionsScope, leave_study, open_aside
from keepgain.compare.benchmark import doubts, named_paths, with_one_benchmark
from keepgain.compare.command import CommandComparison
from keepgain.compare.options import Options
from keepgain.compare.result import Result
from keepgain.compare.versions import WORKING_TREE, Version, Versions
from keepgain.engine.accidents import accident_notes
from keepgain.engine.activity import is_locked
from keepgain.engine.copies_plan import refuse_wrong_commands
from keepgain.engine.preflight import refuse_to_pay_blind
from keepgain.engine.session import Session
from keepgain.errors import InputError, KeepgainError
from keepgain.measures.base import Failure
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.store.spend import read_spend
from keepgain.study.place import Place, find_place
from keepgain.workspace.site import Site

_RUNS_ADVICE = [
    (r",? or close the run with `keepgain finish --abandon`|,? or begin a new run", ""),
    (r"Run `keepgain reconcile`, then `keepgain resume`", "Run the same command again to write off what is unknown"),
    (r"`keepgain reconcile( --\w+)?`, then (run )?`keepgain resume`", "the same command with --again"),
    (r"`keepgain resume( --yes)?`", "the same command"),
    (r" That is no verdict on any change\.", ""),
    (r" is not part of the baseline: commit it, or if it is data, name it in `link`", " is in no copy: use --link"),
]
"""The engine's messages are worded for a run. These are their words for a comparison."""


def compare(names: Sequence[str], options: Options) -> Result:
    """Measure B against A. See `Versions.pair` for the names."""
    return _result(names, options, pair=True)


def evaluate(name: str | None, options: Options) -> Result:
    return _result([name or WORKING_TREE], options, pair=False)


def _result(names: Sequence[str], options: Options, *, pair: bool) -> Result:
    with open_aside(options) as session:
        known = Versions(session.measure)
        named = known.pair(names) if pair else [known.named(names[0])]
        versions, notes = with_one_benchmark(session.site, named, known, has_study=options.has_study)
        try:
            result = _measure(session, versions, options)
        except Failure as failure:
            who = next((each.name for each in versions if each.commit == failure.commit), versions[-1].name)
            output = "" if failure.output in failure.reason else f"\nThe end of its output:\n{failure.output}"
            message = f"{who} cannot be measured: {failure.reason.rstrip('.')}.{output}"
            raise KeepgainError(_reworded(message, versions, options)) from None
        except KeepgainError as error:
            error.args = (_reworded(str(error), versions, options),)
            raise
        notes += [_reworded(note, versions, options) for note in (*result.notes, *accident_notes(session.state))]
        calls = session.site.folder.calls(session.state.id)
        spend = read_spend(calls)
        return replace(result, notes=notes, spend=spend, receipts=str(calls) if spend["calls"] else None)


def _measure(session: Session, versions: Sequence[Version], options: Options) -> Result:
    site, measure, place = session.site, session.measure, session.site.place
    changes = site.repo.changes(versions[0].commit, versions[-1].commit)
    notes = list(doubts(site, versions, changes, has_study=options.has_study))
    if not isinstance(measure, CaseMeasure):
        site.scope = VersionsScope(site.scope, [each.path for each in changes], _benchmark(site, options))
    site.adopt(versions[0].commit)
    # What only B tracks would otherwise pass for a dependency of the owner's, and be laid over both copies.
    site.surroundings.tree.files.update(site.repo.in_tree(change.path) for change in changes)
    site.check_links()
    if measure.timed and _is_running(place, options):
        notes.append("A run of this study was measuring meanwhile. Each disturbs the other's timings.")
        options.tell("A run of this study is measuring now, and the two will disturb each other's timings.")

    if isinstance(measure, CaseMeasure):
        from keepgain.compare.cases import CaseComparison
        from keepgain.compare.choosing import choose

        choice = choose(measure, site.folder, options.count)
        leave_study(site)
        comparison: CaseComparison | CommandComparison = CaseComparison(session, place, versions, options, choice)
    else:
        leave_study(site)
        comparison = CommandComparison(session, place, versions, options)
    refuse_to_pay_blind(site, measure, versions[0].commit)
    notes += refuse_wrong_commands(site, measure, versions[0].commit)
    result = comparison.result()
    return replace(result, notes=[*notes, *result.notes])


def _benchmark(site: Site, options: Options) -> list[str]:
    """Without a study, what is taken for the benchmark and not the program: the folder of each named script."""
    if options.has_study:
        return []
    scripts = [PurePosixPath(path) for path in named_paths(site) if path.endswith(".py")]
    return [f"{script.parent}/" if script.parent.name else script.name for script in scripts]


def _is_running(place: Place, options: Options) -> bool:
    if options.has_study:
        return is_locked(place)
    with suppress(InputError):
        return is_locked(find_place())
    return False


def _reworded(message: str, versions: Sequence[Version], options: Options) -> str:
    """One of the engine's messages, with the versions' own names and a comparison's next step."""
    text, mark, output = message.partition("\n")
    for pattern, words in _RUNS_ADVICE:
        text = re.sub(pattern, words, text)
    first = f"A ({versions[0].name})" if len(versions) == 2 else versions[0].name
    text = re.sub(r"^The baseline\b(?!')", lambda _: first, text)
    if len(versions) == 2:
        text = re.sub(r"\b[Tt]he (baseline|version to beat)\b", "A", text)
        text = re.sub(r"\b[Tt]he best\b", "A" if " now and then" in text or "own command" in text else "B", text)
        text = text.replace("The confirmation", "The comparison")
    if (
        not options.has_study
        and re.search(r"`(link|env|\w+\.\w+)`|\[sandbox\]|of the study", text)
        and "--set" not in text
    ):
        text += " With no study file, give such a key as --set key=value."
    return f"{text}{mark}{output}"
