"""`init` for a project with no benchmark: has one drafted and tested, shows it, and writes the study around it."""

import sys
import tomllib
from dataclasses import replace
from functools import partial
from pathlib import Path

from keepgain.cli.init.budget import Workload, with_ceilings
from keepgain.cli.init.command import Answers, study_text
from keepgain.cli.options import agrees
from keepgain.cli.plan_text import table
from keepgain.draft.drafting import GUIDE, Drafting, Owner, install
from keepgain.draft.examine import RUN_SECONDS, Passed, examine
from keepgain.draft.manifest import FOLDER, HIDDEN, INPUTS, MANIFEST, Fault, Manifest
from keepgain.engine.plan import adopt_baseline
from keepgain.engine.session import open_session
from keepgain.errors import InputError
from keepgain.project.findings import Findings
from keepgain.project.languages import NAMES
from keepgain.proposers.code.context import text_of
from keepgain.report.text import printable
from keepgain.study.load import validate
from keepgain.study.place import Place
from keepgain.study.schema import Study
from keepgain.wording import first_few, plural
from keepgain.workspace.included import files_in
from keepgain.workspace.site import Site

_SHOWN_LINES = 200


def draft_benchmark(path: Path, answers: Answers, findings: Findings, *, yes: bool) -> tuple[str, list[str]]:
    """The text of the study, and what to tell the owner. A draft that is in the project already is only tested."""
    bare, _ = with_ceilings(study_text(replace(answers, command="true")), Workload())
    with open_session(Place(path.resolve()), study=_parsed(bare)) as session:
        site, bill = session.site, []
        site.scope.frozen.append(FOLDER)
        version = adopt_baseline(site)

        def study_of(manifest: Manifest) -> Study:
            return _parsed(_study_text(answers, manifest))

        if (site.base / FOLDER).exists():
            _tell(f"Testing the draft in {FOLDER}/, which takes some 50 runs of it and one of your tests...")
            try:
                passed = examine(site, version, site.base / FOLDER, study_of)
            except Fault as fault:
                raise InputError(
                    f"The draft in {FOLDER}/ failed a test. Mend it as {GUIDE} describes, or move the folder away to "
                    f"have a new one drafted.\n{fault}"
                ) from None
        else:
            drafting = Drafting(
                site, version, _facts(answers, findings), study_of, Owner(partial(agrees, yes=yes), _tell)
            )
            passed = drafting.passing_draft()
            bill = [drafting.bill()]
        was_supplied = passed.folder == site.base / FOLDER
        # Whoever wrote the draft and says yes beforehand need not have it read back.
        print(printable(_shown(site, passed, bill, with_text=not (was_supplied and yes))), flush=True)
        if not agrees("Use this benchmark?", yes):
            raise InputError(
                f"That was not a yes, so no study was written. The draft is in {site.relative(passed.folder)}, where "
                "you may edit it. The same `keepgain init` tests it again, for nothing."
            )
        if not was_supplied:
            install(site, passed)
    text, lines = with_ceilings(_study_text(answers, passed.manifest), Workload())
    return text, [f"The benchmark is in {FOLDER}/. Runs use it as it is there, whether or not you commit it.", *lines]


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _parsed(text: str) -> Study:
    return validate(tomllib.loads(text), "The study")


def _facts(answers: Answers, findings: Findings) -> list[tuple[str, str]]:
    facts = [
        ("Language", NAMES[findings.language] if findings.language else ""),
        ("Its code is run with", findings.runner),
        ("Editable files", ", ".join(answers.editable)),
        ("Its own build, which runs before yours", answers.build),
        *(("This must still pass with the draft in place", check) for check in answers.checks),
        *(("A constraint on changes", constraint) for constraint in answers.constraints),
    ]
    return [(label, text) for label, text in facts if text]


def _study_text(answers: Answers, manifest: Manifest) -> str:
    builds = list(filter(None, (answers.build, manifest.build)))
    build = " && ".join(f"({each})" if len(builds) > 1 and "cd " in each else each for each in builds)
    check = {"command": manifest.output_command(INPUTS), "confirm_command": manifest.output_command(HIDDEN)}
    limits = {"timeout": RUN_SECONDS} | ({"tolerance": manifest.tolerance} if manifest.tolerance else {})
    drafted = replace(
        answers,
        include=[*answers.include, FOLDER],
        hidden=[f"{HIDDEN}/**"],
        command=manifest.measure_command(INPUTS),
        confirm_command=manifest.measure_command(HIDDEN),
        build=build,
        metric=manifest.metric,
        regex="",
        jmespath="",
        direction=manifest.direction,
        output_check={**check, **limits},
    )
    return study_text(drafted)


def _shown(site: Site, passed: Passed, bill: list[str], *, with_text: bool) -> str:
    """The program's text, the commands, and what the tests showed."""
    names, manifest, parts = files_in(site.repo, passed.folder), passed.manifest, []
    material = {
        folder: [name for name in names if f"{FOLDER}/{name}".startswith(f"{folder}/")] for folder in (INPUTS, HIDDEN)
    }
    programs = sorted(set(names) - {MANIFEST, *material[INPUTS], *material[HIDDEN]})
    for name in programs if with_text else []:
        lines = first_few((text_of(passed.folder / name) or "(not text)").splitlines(), _SHOWN_LINES)
        parts.append("\n".join([f"{FOLDER}/{name}", *(f"  | {line}".rstrip() for line in lines)]))
    rows = [
        ("Files", site.relative(passed.folder)),
        *([("Build", manifest.build)] if manifest.build else []),
        ("Command", manifest.output_command(INPUTS)),
        ("Metric", f"{manifest.metric}; {manifest.direction} is better"),
        ("Inputs", f"made from the seed and {plural(len(material[INPUTS]), 'file')}; {len(material[HIDDEN])} hidden"),
        *([("Tolerance", f"{manifest.tolerance} for numbers in the output")] if manifest.tolerance else []),
    ]
    return (
        "\n\n".join([*parts, f"The draft\n{table(rows)}", f"keepgain's tests of it\n{table(passed.rows)}", *bill])
        + "\n"
    )
