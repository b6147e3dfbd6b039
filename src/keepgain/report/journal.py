"""Keeps a study's `journal` up to date as the run goes: results.tsv and run.log, or skilleddocs/experiments.md."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from keepgain.engine.disclose import output_of, reason_of
from keepgain.engine.family import Family
from keepgain.engine.session import Session
from keepgain.errors import KeepgainError
from keepgain.report.exports import experiments_md, results_tsv
from keepgain.report.output import encoded
from keepgain.report.text import markdown, printable
from keepgain.report.view import View
from keepgain.store.files import Json
from keepgain.store.ideas import NEXT, Entry, add, parse, texts, update_ideas
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.workspace.journal import EXPERIMENTS, LOG, NEXT_IDEAS, RESULTS, JournalFile, journal_files
from keepgain.workspace.site import Site

_SHOW_NOTHING = ("samples", "candidate", "flake", "reseed")
"""Frequent events that change no line of a journal."""


@contextmanager
def keeping_journal(session: Session) -> Iterator[None]:
    site = session.site
    journal = _Journal(site, journal_files(site.place, site.repo, site.study.journal))
    session.hooks.listeners.append(journal.on_event)
    try:
        yield
        journal.catch_up()
    finally:
        session.hooks.listeners.remove(journal.on_event)


class _Journal:
    def __init__(self, site: Site, files: list[JournalFile]) -> None:
        self._site, self._files = site, files
        self._excluded: set[str] = set()
        self._warned: set[str] = set()
        self._is_current = False

    def on_event(self, event: Json, state: RunState) -> None:
        if event["event"] not in _SHOW_NOTHING:
            self._show(state, self._files)

    def catch_up(self) -> None:
        """Show what a command added to the latest search without opening it, as `drop` does after the run."""
        begun = [file for file in self._files if file.record.exists()]
        if begun and not self._is_current and self._site.folder.runs():
            self._show(Family.of(self._site.folder).search, begun)

    def _show(self, state: RunState, files: list[JournalFile]) -> None:
        # A job's checkout has no reader, and a run that only confirms again leaves the search's journal in place.
        if state.identity or state.carried.confirms_only:
            return
        self._is_current = True
        for file in files:
            try:
                obstacle = self._update(file, state)
            except (OSError, KeepgainError) as error:  # a view is never worth a run
                obstacle = str(error).rstrip(".")
            if obstacle and file.name not in self._warned:
                self._warned.add(file.name)
                print(printable(f"Warning: {file.name} is not kept up to date, since {obstacle}."), file=sys.stderr)

    def _update(self, file: JournalFile, state: RunState) -> str | None:
        """Write the file, or say why it is left alone."""
        if file.name not in self._site.scope.private:
            return "it is your own file. Move it, and the next run keeps one there"
        if file.kind == EXPERIMENTS and file.record.exists():
            self._take_ideas(file)
        old = file.text()
        if obstacle := file.obstacle():
            return f"{obstacle}. Move it, and keepgain writes a new one"
        if file.name not in self._excluded:
            file.keep_out_of_git()
            self._excluded.add(file.name)
        new = encoded(self._text(file, state)).decode()
        if (new != old or not file.path.exists()) and file.replace(old, new) and file.kind == EXPERIMENTS:
            file.remember(ideas=_next_ideas(new))
        return None

    def _text(self, file: JournalFile, state: RunState) -> str:
        site = self._site
        if file.kind == LOG:
            return _latest_log(site, state)
        view = View.of(site.place, _without_hidden_text(site, state))
        return results_tsv(view) if file.kind == RESULTS else experiments_md(view)

    def _take_ideas(self, file: JournalFile) -> None:
        """Carry what the owner added to "Next ideas", or struck from it, over to the ideas that the brief reads."""
        if not NEXT_IDEAS.search(text := file.text()):
            return
        shown, saved = file.remembered()["ideas"], _next_ideas(text)
        if saved == shown:
            return

        def change(entries: list[Entry]) -> None:
            struck = set(shown) - set(saved)
            entries[:] = [one for one in entries if one.section != NEXT or markdown(one.text) not in struck]
            for idea in saved:
                if idea not in shown and not any(idea in (one, markdown(one)) for one in texts(entries, NEXT)):
                    add(entries, NEXT, idea)

        update_ideas(self._site.folder.ideas, change)
        file.remember(ideas=saved)


def _next_ideas(text: str) -> list[str]:
    section = NEXT_IDEAS.search(text)
    return texts(parse(section[1]), NEXT) if section else []


def _latest_log(site: Site, state: RunState) -> str:
    """The end of what the latest experiment printed, as a proposer may see it."""
    for experiment in reversed(state.experiments):
        if (log := site.folder.log(state.id, experiment.n)).exists():
            text = log.read_text("utf-8", errors="replace")
            return output_of(site, experiment.commit or state.best, text) + "\n"
    return ""


def _without_hidden_text(site: Site, state: RunState) -> RunState:
    """The run as a proposer may see it. An agent that drives `try` works in the folder where the journal lies."""

    def disclosed(experiment: Experiment) -> Experiment:
        decision = experiment.decision and replace(experiment.decision, reason=reason_of(site, experiment))
        return replace(experiment, decision=decision)

    return replace(state, experiments=list(map(disclosed, state.experiments))) if site.study.hidden else state
