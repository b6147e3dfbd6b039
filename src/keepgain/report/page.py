"""The report: one HTML file that needs no network, and no script to be read."""

import base64
import hashlib
from collections import Counter
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from keepgain.report import by_case, chart, members, words
from keepgain.report.answers import CaseLists
from keepgain.report.diffs import masked, read_diffs
from keepgain.report.header import header
from keepgain.report.history import history
from keepgain.report.marks import marked
from keepgain.report.rows import keeps, rows, strips
from keepgain.report.skill import summary as skill
from keepgain.report.sources import Sources
from keepgain.report.text import printable
from keepgain.report.view import View
from keepgain.store.calls import read_calls
from keepgain.store.details import OutcomeDetail
from keepgain.store.state import RunState
from keepgain.version import VERSION
from keepgain.workspace.git import Repo

_FINAL_DIFF_ROOM = 300_000
_MOST_BUILT_AT_ONCE = 100
"""In a longer list of experiments or cases, the browser builds each one's details when it is opened."""
_MOST_CALLS = 120
_FILTERS = [*words.VERDICTS.items(), ("retest", "retests")]


def page(view: View, repo: Repo, version: str = "") -> str:
    """Render the page. With a `version`, the page asks its server for a newer one every few seconds."""
    state, sources = view.state, Sources(view, repo)
    grid, detail = by_case.CaseGrid(state), state.outcome.detail if state.outcome else {}
    lists = CaseLists(state, sources, grid)
    experiments = rows(view, repo, sources, lists)
    counts = Counter(row.line.verdict for row in experiments)
    calls = read_calls(view.folder.calls(state.id)) if view.spend["uncertain"] else []
    texts = [(name, masked(state, old), masked(state, new)) for name, old, new in sources.texts()]
    final = read_diffs(state, repo, [(state.baseline, state.best)], _FINAL_DIFF_ROOM).get(state.best)
    script = _asset("page.js") + (_asset("live.js") if version else "")
    return _TEMPLATES.get_template("page.html.j2").render(
        view=view,
        state=state,
        sources=sources,
        words=words,
        version=version,
        keepgain=VERSION,
        head=header(view, sources),
        filters=[(kind, f"{name} {counts[kind]:,}") for kind, name in _FILTERS if counts[kind]],
        caption=chart.caption(state),
        legend=chart.legend(state),
        charts=[Markup(chart.chart(state, 920, 360)), Markup(chart.chart(state, 350, 300))],
        texts=[(name, *marked(old, new)) for name, old, new in texts],
        final=final,
        texts_are_all=final and not state.study["measure"].get("command") and final.files <= len(texts),
        confirmation=strips(state, [s for samples in state.confirmation for s in samples], ("baseline", "best")),
        skill=skill.rows(state.outcome),
        members=members.members(state),
        member_columns=members.HEADER,
        secondary=_secondary(state, detail),
        split=by_case.split_name(detail),
        labels=by_case.by_label(detail),
        checks=[] if sources.sealed else by_case.by_check(state),
        moved=lists.moved(),
        failing=lists.failing(),
        matrices=by_case.matrices(detail),
        heat=grid.heat(),
        rows=experiments,
        keeps=keeps(state, experiments),
        uncertain=[call for call in calls if call.uncertain][:_MOST_CALLS],
        history=history(view.folder),
        style=Markup(_asset("chart.css") + _asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _secondary(state: RunState, detail: OutcomeDetail) -> list[tuple[str, ...]]:
    """The other numbers of the confirmation: the baseline's, then the best's."""
    others = (item for item in (detail.get("secondary") or {}).items() if item[0] not in detail.get("members", {}))
    return [(name, *(members.with_unit(state, name, value) for value in pair)) for name, pair in others]


def _as_text(value: object) -> object:
    """Remove the characters that would reorder or hide text, which escaping leaves."""
    return printable(value) if type(value) is str else value


def _asset(name: str) -> str:
    return (files("keepgain.report") / "assets" / name).read_text("utf-8")


_TEMPLATES = Environment(
    loader=FunctionLoader(_asset), autoescape=True, undefined=StrictUndefined, trim_blocks=True, finalize=_as_text
)
_TEMPLATES.globals["most_built_at_once"] = _MOST_BUILT_AT_ONCE
