"""What the page reads besides the ledger: prompts, whole inputs and replies, and logs; and what it must withhold.

A proposer may get to read the page. So until the study's latest run has its outcome, the page is sealed: it quotes no
validation or held-out case, and no output that may quote a hidden file.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from keepgain.cases.case import Case
from keepgain.errors import KeepgainError
from keepgain.gateway.wire import reply_text
from keepgain.measures.cases.development import input_text
from keepgain.measures.cases.layout import Layout
from keepgain.measures.cases.texts import Texts
from keepgain.presets import make_measure
from keepgain.report.view import View
from keepgain.store.calls import read_part
from keepgain.store.records import Experiment, Sample
from keepgain.workspace.git import Repo
from keepgain.workspace.site import Site

_LABEL_ALONE = re.compile(r'\s*\{\s*"label"\s*:\s*"[^"]*"\s*\}\s*')


class Sources:
    def __init__(self, view: View, repo: Repo) -> None:
        self._view, self._state, self._repo = view, view.state, repo
        self.layout = Layout.of(view.state)
        self.cases_changed = False
        """Whether the case file has been edited since the run, as found when it was read."""

    @cached_property
    def sealed(self) -> bool:
        folder = self._view.folder
        if self._state.outcome is None:
            return True
        return any(not folder.result(run).exists() for run in folder.runs()[-1:] if run != self._state.id)

    @cached_property
    def hides_output(self) -> bool:
        """An agent that drives runs with `try` stays at the terminal after the outcome, and may begin another."""
        return bool(self._view.study.hidden) and (self.sealed or self._state.takes_tries)

    @cached_property
    def hides_answers(self) -> bool:
        """Whether the answers come from a program or a skill, which can read the hidden files."""
        measure = self._view.study.measure
        return self.hides_output and bool(measure.version_acts or getattr(measure, "command", None))

    def shows(self, case: str) -> bool:
        """Whether the page may quote this case and its answers."""
        entry = self.layout.cases.get(case)
        return not self.hides_answers and (not self.sealed or bool(entry and entry.split == "development"))

    def reason(self, experiment: Experiment) -> str | None:
        """The reason as a proposer gets it, where the recorded one may quote a hidden file."""
        if not self.hides_output or experiment.decision is None:
            return None
        from keepgain.engine.disclose import reason_of

        return reason_of(self._site, experiment)

    def log(self, n: int, size: int) -> str:
        """The end of an experiment's log."""
        path = self._view.folder.log(self._state.id, n)
        if not path.exists():
            return ""
        if self.hides_output:
            return f"Withheld, since it may quote hidden files. It is in {path}"
        return path.read_bytes()[-size:].decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n").strip()

    def texts(self) -> list[tuple[str, str, str]]:
        """Each editable text of a study on cases that the run changed: its name, the baseline's and the best's."""
        if not self.layout.cases or self._state.best == self._state.baseline:
            return []
        try:
            texts = Texts(self._adopted)
            old, new = texts.of(self._state.baseline), texts.of(self._state.best)
        except KeepgainError:  # a clone may lack the commits
            return []
        found = [(name, old.get(name, ""), new.get(name, "")) for name in old | new]
        prose = [each for each in found if texts.has_prompts or each[0].lower().endswith((".md", ".txt", ".j2"))]
        return [(name, before, after) for name, before, after in prose if before != after]

    def input(self, case: str) -> str:
        """A case's whole input. Empty if the case file no longer has it."""
        return input_text(self._cases[case]) if case in self._cases else ""

    def reply(self, sample: Sample) -> str:
        """All that the model said, from its receipt. Empty if there is none to read."""
        receipt = sample.detail.get("receipt")
        # An answer that was recalled from the run before has a receipt of that run.
        if not receipt or (self._state.setup.get("recall") and sample not in self._confirming):
            return ""
        try:
            text = reply_text(read_part(self._view.folder.calls(self._state.id), receipt, "response")["payload"])
        except (KeepgainError, LookupError, AttributeError, TypeError):  # damaged, or not a model's reply
            return ""
        return "" if _LABEL_ALONE.fullmatch(text) else text

    @cached_property
    def _confirming(self) -> list[Sample]:
        return [sample for samples in self._state.confirmation for sample in samples]

    @cached_property
    def _site(self) -> Site:
        return Site(self._view.place, self._view.study, self._repo)

    @cached_property
    def _adopted(self) -> Site:
        self._site.adopt(self._state.baseline)
        return self._site

    @cached_property
    def _cases(self) -> Mapping[str, Case]:
        try:
            measure = make_measure(self._adopted)
            cases: Mapping[str, Case] = measure.cases(self._state)  # type: ignore[attr-defined]
        except (KeepgainError, OSError):
            return {}
        self.cases_changed = True
        with suppress(KeepgainError, OSError):
            now, then = measure.binding(self._state), self._state.binding
            self.cases_changed = any(now.get(key) != then[key] for key in ("casesSha256", "planSha256") if key in then)
        return cases


def exposure_warning(view: View, repo: Repo, path: Path) -> str:
    """A warning, if a page that is not sealed was written where a later run could copy it for its proposer."""
    sources, target = Sources(view, repo), path.resolve()
    in_project = target.is_relative_to(repo.top.resolve()) and ".keepgain" not in target.parts
    if not in_project or sources.sealed or not (sources.layout.cases or view.study.hidden):
        return ""
    what = "validation and held-out cases" if sources.layout.cases else "output that may come from hidden files"
    return f"Warning: {path} quotes {what}. Move it out of the project before the next run, or a proposer may read it."
