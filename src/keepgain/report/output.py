"""Writes views to the places that the owner names, without losing anything that is there."""

from pathlib import Path

from keepgain.errors import InputError
from keepgain.report.exports import MD_HEADER, TSV_HEADER, experiments_md, results_tsv
from keepgain.report.view import View
from keepgain.store.files import write_bytes

_OPENINGS = {"results.tsv": TSV_HEADER, "experiments.md": MD_HEADER, "ledger.jsonl": '{"baseline":'}
_RUN_FOLDER = "skill-run"
_EVIDENCE = ("ledgers", "calls", "runs", "plans", "approvals", "promotions", "pending.json", "state.json", "ideas.md")


def export_one(view: View, name: str) -> bytes:
    if name == "ledger.jsonl":
        data = view.folder.ledger(view.state.id).read_bytes()
        return data[: data.rfind(b"\n") + 1]
    return encoded(results_tsv(view) if name == "results.tsv" else experiments_md(view))


def export_all(view: View, folder: Path, only: str | None = None) -> list[Path]:
    has_run_folder = _RUN_FOLDER in view.study.measure.exports
    if only == _RUN_FOLDER and not has_run_folder:
        raise InputError("Only the study of a skill has a run folder. Export results.tsv or experiments.md.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder, or name one export, as in `keepgain export results.tsv`.")
    paths = [folder / name for name in _OPENINGS if only in (None, name)]
    for path in paths:
        if path.is_file() and not path.read_bytes().startswith(_OPENINGS[path.name].strip().encode()):
            raise InputError(f"{path} exists, and is not such an export. Move it, or choose another folder.")
    for path in paths:
        write_output(view, path, export_one(view, path.name))
    if has_run_folder and only in (None, _RUN_FOLDER):
        from keepgain.report.skill.folder import write_run_folder

        if view.state.carried.confirms_only:  # its own folder has the confirmation, and no patch
            paths.append(write_run_folder(view.search, folder))
        paths.append(write_run_folder(view, folder))
    return paths


def write_output(view: View, path: Path, data: bytes) -> None:
    target, state = path.resolve(), view.folder.path.resolve()
    if target == view.place.file or any(target.is_relative_to(state / name) for name in _EVIDENCE):
        raise InputError(f"{path} belongs to the study or its evidence. Choose another --output.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --output the name of a file.")
    if path.is_symlink() or (path.exists() and not path.is_file()):
        path.write_bytes(data)  # such as /dev/stdout, which must not be replaced
    else:
        write_bytes(path, data)


def report_path(view: View) -> Path:
    return view.place.private_path / "reports" / f"{view.state.id}.html"


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")
