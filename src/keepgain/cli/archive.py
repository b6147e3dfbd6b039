"""`keepgain archive`: list and search the lessons of past runs, and learn a better brief from them."""

import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from keepgain.cli.options import JsonOption, StudyOption, print_json
from keepgain.report.text import one_line, printable
from keepgain.store.files import write_bytes
from keepgain.study.place import STUDY_FILE, find_place

app = typer.Typer()
group = typer.Typer()
app.add_typer(group, name="archive")


@group.callback(invoke_without_command=True)
def archive(context: typer.Context, study: StudyOption = None, as_json: JsonOption = False) -> None:
    """List the lessons of past runs, the newest first."""
    context.obj = study, as_json
    if context.invoked_subcommand is None:
        _show(study, [], as_json)


@group.command()
def search(
    context: typer.Context,
    words: Annotated[list[str], typer.Argument(metavar="WORDS", help="Each must occur somewhere in the record.")],
    study: StudyOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the lessons that hold all of these words."""
    _show(study or context.obj[0], words, as_json or context.obj[1])


@group.command()
def improve(
    model: Annotated[str, typer.Option(metavar="NAME", help="The model that proposes and replays, as openai:<id>.")],
    runs: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="A study to learn from; may be repeated. By default the nearest."),
    ] = None,
    output: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the new study goes.")] = Path("keepgain-self"),
) -> None:
    """Write a study that improves keepgain's own brief, from the decisions of past runs."""
    from keepgain.cli.init.budget import Workload, with_ceilings
    from keepgain.presets.templates.benchmark import MOST_REPLAYS
    from keepgain.presets.templates.replay import ORDERS
    from keepgain.presets.templates.scaffold import scaffold
    from keepgain.study.brief import Brief

    scaffold(output, model, runs or [find_place().folder])
    file = output / STUDY_FILE
    text, ceilings = with_ceilings(file.read_text("utf-8"), Workload(ORDERS * 2 * MOST_REPLAYS, Brief().max_chars))
    write_bytes(file, text.encode())
    for line in ceilings:
        print(line)
    print(
        f"Wrote {output}. Next: keepgain run --study {shlex.quote(str(output))}\n"
        f"After a promotion, point `templates` under [brief] in your other studies at {output / 'templates'}."
    )


def _show(study: Path | None, words: list[str], as_json: bool) -> None:
    from keepgain.archive import objections, records
    from keepgain.study.load import load_study

    place = find_place(study)
    folder = records.archive_folder(place, load_study(place).archive.path)
    shelf = records.read_all(folder)
    found = [record for record in reversed(shelf.records) if record.mentions(words)]
    said = objections.read_objections(folder)
    matching = [
        each for each in said if all(word in each["text"].casefold() for word in " ".join(words).casefold().split())
    ]
    for problem in shelf.damaged:
        print(f"Warning: {printable(problem)}", file=sys.stderr)
    if as_json:
        return print_json({"records": list(map(asdict, found)), "objections": matching, "damaged": shelf.damaged})
    for record in found:
        heading = (record.record_id, record.created_at[:10], record.target_slug, f"{record.confidence} confidence")
        is_withdrawn = any(record.record_id in each["withdraws"] for each in said)
        print("  ".join(map(one_line, heading)) + ("  withdrawn by the owner" if is_withdrawn else ""))
        tags = ", ".join([*record.domain_tags, *record.failure_mode_tags])
        for label, text in (("problem", record.problem_summary), ("change", record.patch_summary), ("tags", tags)):
            if text:
                print(f"  {label:8} {one_line(text)}")
    for each in matching:
        print(one_line(each["text"]))
    if matching:
        return None
    if not shelf.records:
        print(f"The archive in {folder} is empty. A run adds a lesson when its gain is confirmed.")
    elif not found:
        print(f"No lesson holds all of those words. `keepgain archive` lists all {len(shelf.records)}.")
    return None
