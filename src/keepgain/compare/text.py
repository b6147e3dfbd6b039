"""A result as aligned lines, as Markdown for a pull request, or as JSON."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from keepgain.compare.result import CaseRow, Part, Result, Scored
from keepgain.referee.cases import Interval
from keepgain.report import text, words
from keepgain.store.files import Json
from keepgain.store.state import RunState
from keepgain.wording import dollars, number, plural

FORMAT = 1
_CASES_IN_LINES, _CASES_IN_MARKDOWN = 5, 50
Rows = list[list[str]]


def as_json(result: Result) -> Json:
    terms = result.state.terms
    fields: Json = {"formatVersion": FORMAT}
    if result.gain:
        fields |= {"verdict": result.verdict, **_interval_json("gain", result.gain)}
        fields |= {"a": _version_json(result.scored[0]), "b": _version_json(result.scored[1])}
    else:
        fields |= _version_json(result.scored[0])
    return fields | {
        "objection": result.objection or None,
        "metric": terms.metric,
        "unit": terms.unit,
        "direction": terms.direction,
        "relative": terms.relative,
        "count": result.count,
        "parts": [asdict(replace(part, gain=None)) | _interval_json("gain", part.gain) for part in result.parts],
        "cases": list(map(asdict, result.cases)),
        "notes": result.notes,
        "spend": result.spend,
        "receipts": result.receipts,
    }


def _interval_json(name: str, interval: Interval | None) -> Json:
    values = (interval.mean, interval.low, interval.high) if interval else (None, None, None)
    return dict(zip((name, "low", "high"), values, strict=True))


def _version_json(scored: Scored) -> Json:
    version = scored.version
    fields = {"name": version.name, "commit": version.revision, "model": version.model}
    return fields | _interval_json("score", scored.score) | {"values": scored.values, "usd": scored.usd_per_case}


def as_lines(result: Result) -> str:
    blocks = [[_title(result), *_aligned(_version_rows(result, label=f"{_spread_name(result)} "))]]
    if result.parts:
        blocks.append(_aligned(_part_rows(result)))
    if result.cases:
        shown = [_case_row(row, width=40) for row in result.cases[:_CASES_IN_LINES]]
        more = f", such as these {len(shown)}" if len(shown) < len(result.cases) else ""
        blocks.append([f"{_cases_title(result)}{more}:", *_aligned([_case_header(result), *shown])])
    blocks.append([*filter(None, [_headline(result)]), *(f"Note: {note}" for note in result.notes), *_bill(result)])
    return "\n\n".join("\n".join(map(text.printable, block)) for block in blocks if block)


def as_markdown(result: Result) -> str:
    def table(header: Sequence[str], rows: Rows) -> list[str]:
        return text.table(header, ([text.markdown(cell) for cell in row] for row in rows))

    versions = _version_rows(result)
    header = [*([""] if result.gain else []), "version", text.markdown(_title(result))]
    header += [_spread_name(result), "cost"]
    blocks = [[f"**{text.markdown(_headline(result))}**"]] if _headline(result) else []
    blocks.append(table(header[: len(versions[0])], versions))
    if result.parts:
        first, *rows = _part_rows(result)
        blocks.append(table(first, rows))
    if result.cases:
        rows = [_case_row(row, width=200) for row in result.cases[:_CASES_IN_MARKDOWN]]
        summary = f"<details><summary>{_cases_title(result)}</summary>"
        blocks += [[summary], table(_case_header(result), rows), ["</details>"]]
    blocks.append([f"- {text.markdown(note)}" for note in (*result.notes, *_bill(result, where=False))])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _title(result: Result) -> str:
    state = result.state
    if state.terms.points:
        return f"{words.SCORE_NAMES.get(state.terms.metric, 'Score')} on {plural(result.count, 'case')}"
    return f"{words.metric_name(state)}, {state.terms.direction} is better, {plural(result.count, result.noun)}"


def _headline(result: Result) -> str:
    state, gain = result.state, result.gain
    if gain is None:
        return f"It fails a check: {result.objection}." if result.objection else ""
    size = words.gain_text(state, gain.mean)
    if gain.low != gain.high:
        size += f" (95% interval {words.interval_text(state, gain.low, gain.high)})"
    if result.objection:
        return f"B is worse: {result.objection}. Its gain is {size}."
    if result.verdict == "unclear":
        return "No difference." if gain.low == gain.high == 0 else f"No clear difference: B's gain is {size}."
    return f"B is {result.verdict}: {size}."


def _spread_name(result: Result) -> str:
    return "range" if result.scored[0].values else "95% interval"


def _version_rows(result: Result, label: str = "") -> Rows:
    """`label` goes before each spread, where no header names it."""
    state, rows = result.state, []
    priced = any(each.usd_per_case for each in result.scored)
    value = _value_writer(state, [each.score.mean for each in result.scored])
    for side, scored in zip("AB", result.scored, strict=False):
        version, score = scored.version, scored.score
        name = text.clipped(version.name, 60)
        if version.revision and not version.revision.startswith(version.name):
            name += f" ({version.revision[:7]})"
        elif version.revision:
            name = name[:12]
        level, (low, high) = value(score.mean), (score.low, score.high)
        if scored.values:
            low, high = min(scored.values), max(scored.values)
            level += f" ± {number((score.high - score.low) / 2, 2)}" if low != high else ""
        row = [name, level, f"{label}{value(low)} to {value(high)}" if low != high else "exact"]
        if priced:
            row.append(f"{dollars(1000 * scored.usd_per_case)} per 1,000 cases" if scored.usd_per_case else "")
        rows.append([side, *row] if result.gain else row)
    return rows


def _value_writer(state: RunState, levels: Sequence[float]) -> Callable[[float], str]:
    """Writes scores with four digits, or as many as tell the versions apart."""
    if state.terms.points:
        return lambda value: words.value_text(state, value)
    digits = next((n for n in range(4, 16) if len({number(level, n) for level in levels}) == len(set(levels))), 16)
    return lambda value: f"{number(value, digits)} {text.one_line(state.terms.unit)}".strip()


def _part_rows(result: Result) -> Rows:
    has_gains = any(part.gain for part in result.parts)
    header = ["", *(["A", "B"] if result.gain else ["value"]), *(["B's gain", "95% interval"] if has_gains else [])]
    rows = [
        [text.clipped(part.name, 60), *(f"{number(value)} {part.unit}".strip() for value in part.values), *_gain(part)]
        for part in result.parts
    ]
    return [header, *(row[: len(header)] for row in rows)]


def _gain(part: Part) -> list[str]:
    if part.gain is None:
        return ["", ""]
    mean, low, high = (f"{100 * each:+.1f}%" for each in (part.gain.mean, part.gain.low, part.gain.high))
    return [mean, f"{low} to {high}"]


def _cases_title(result: Result) -> str:
    if not result.gain:
        return f"It misses {plural(len(result.cases), 'case')}"
    worse = sum(row.scores[1] < row.scores[0] for row in result.cases)
    return f"B does better on {plural(len(result.cases) - worse, 'case')} and worse on {worse:,}"


def _case_header(result: Result) -> list[str]:
    return ["case", "input", "expected", *(["A", "B"] if result.gain else ["answer"])]


def _case_row(row: CaseRow, width: int) -> list[str]:
    answers = [text.clipped(answer, width // 2) for answer in row.answers]
    if not set(row.scores) <= {0, 1}:
        answers = [f"{answer} ({score:.2g})" for answer, score in zip(answers, row.scores, strict=True)]
    return [text.clipped(row.id, 24), text.clipped(row.input, width), text.clipped(row.expected, width // 2), *answers]


def _bill(result: Result, *, where: bool = True) -> list[str]:
    if not (result.spend and result.receipts):
        return []
    return [f"Cost: {words.spend_text(result.spend)}." + (f" Receipts: {result.receipts}" if where else "")]


def _aligned(rows: Rows) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [f"  {'   '.join(map(str.ljust, row, widths))}".rstrip() for row in rows]
