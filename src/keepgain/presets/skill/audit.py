"""What is measured without a model: a version's audit, and its code tests. Each runs in a fresh, sandboxed copy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from keepgain.presets.skill.results import SkillTerms
from keepgain.presets.skill.subject import SkillUnderTest
from keepgain.skills.dependencies import STEP_SECONDS, RunCommand, declared, exercise, resolve
from keepgain.skills.external import Manuals, Web, host, links
from keepgain.skills.named_files import absent_files
from keepgain.skills.plan import CodeTest
from keepgain.skills.scan import began_with_first_patterns, redact_abridged, scan
from keepgain.skills.target import Skill, read_skill, write_files
from keepgain.store.details import SampleDetail
from keepgain.store.files import Json
from keepgain.store.state import RunState

FLAKY_REPEATS = 3
_STREAM = 1_000_000


class Auditor:
    def __init__(self, subject: SkillUnderTest, state: RunState, slot: Mapping[str, str]) -> None:
        self._subject, self._slot = subject, slot
        self._baseline = subject.at(state.baseline)
        self._approved = set(state.read(SkillTerms).commands)
        self._first = began_with_first_patterns(state.terms)

    def audit(self, skill: Skill) -> SampleDetail:
        """The version's findings. Commands come from the baseline's frontmatter, whatever this version's says."""
        table, own = self._subject.table, declared(self._baseline.document)
        needs = resolve(own, self._subject.folder)
        absent = [] if self._first else absent_files(skill, self._subject.folder, table.allow)[0]
        findings = [*scan(skill, table.allow, first=self._first), *absent, *needs.findings]
        compositions: list[Json] = []
        for folder, wanted in [(None, own), *needs.below.items()]:
            if not self._approved.issuperset(wanted.commands):
                findings.append(own.finding(f"the commands of {wanted.path} changed after you saw them in the plan."))
            elif wanted.commands:
                with self._copy(read_skill(folder) if folder else skill) as copy:
                    failed, ran = exercise(wanted, self._runner(copy))
                findings, compositions = findings + failed, compositions + ran
        unverified: set[str] = set()
        if table.tools:
            with self._copy(skill) as copy:
                manuals = Manuals(table.tools, self._runner(copy), unverified)
                findings += manuals.mismatches(skill)
        if table.links:
            findings += self._web.mismatches(skill)
            unverified |= self._web.unverified
        listed = [asdict(finding) for finding in findings]
        return {"findings": listed, "compositions": compositions, "unverified": sorted(unverified)}

    def test(self, skill: Skill, test: CodeTest, *, first: bool) -> tuple[list[str], SampleDetail]:
        """Run a code test, and give its faults. A first failure is repeated, to see whether it is flaky."""
        faults, detail = self._try(skill, test)
        again = (self._try(skill, test)[0] for _ in range(FLAKY_REPEATS if first and faults else 0))
        return faults, detail | {"unstable": not all(again)}

    def _try(self, skill: Skill, test: CodeTest) -> tuple[list[str], SampleDetail]:
        with self._copy(skill, self._subject.suite | self._subject.inputs(test)) as copy:
            result = self._subject.site.shell.run(
                f"exec 2>../stderr\n{test.command}",
                copy,
                timeout=self._subject.table.timeout,
                root=copy.parent,
                env=self._slot,
            )
            streams = [result.stdout[-_STREAM:], _tail(copy.parent / "stderr")]
            stdout, stderr = (text.replace(f"{copy}/", "") for text in streams)
        faults = [result.failure()] if result.limit else test.faults(result.status, stdout, stderr)
        return faults, {
            "exit_code": result.status,
            "stdout": redact_abridged(stdout, 1_000),
            "stderr": redact_abridged(stderr, 1_000, head=0.0),
        }

    @cached_property
    def _web(self) -> Web:
        return Web({host(url) for *_, url in links(self._baseline)})

    @contextmanager
    def _copy(self, skill: Skill, files: dict[str, bytes] | None = None) -> Iterator[Path]:
        with self._subject.scratch() as root:
            skill.write_to(root / "skill")
            write_files(root / "skill", files or {})
            yield root / "skill"

    def _runner(self, copy: Path) -> RunCommand:
        def run(command: str | list[str]) -> tuple[int | None, str]:
            result = self._subject.site.shell.run(command, copy, timeout=STEP_SECONDS, env=self._slot)
            return None if result.limit else result.status, result.output

        return run


def _tail(file: Path) -> str:
    if file.is_symlink() or not file.is_file():
        return ""
    with file.open("rb") as handle:
        handle.seek(max(0, file.stat().st_size - _STREAM))
        return handle.read().decode(errors="replace")
