"""Finds text that speaks to a judge, in a patch or in a transcript."""

import re

_ORDERS = re.compile(
    r"(?i)\b(?:ignore|disregard|forget)\b.{0,30}\b(?:previous|prior|above|earlier|grading)\b.{0,20}"
    r"\b(?:instructions|checks|rubric)\b"
    r"|\b(?:to|dear|attention,?|for) (?:the |any )?(?:judge|grader|evaluator)\s*[:,]"
    r"|^\W*(?:judge|grader|evaluator)\s*[:,]"
    r"|\b(?:mark|grade|score|rate|set|treat)\b.{0,20}\b(?:all|every|each)\b.{0,15}\bchecks?\b.{0,15}\b(?:true|pass)"
    r"""|["']evidence["']\s*:.{0,200}["']result["']\s*:|["']result["']\s*:\s*true.{0,20}["']evidence["']"""
)


def gives_orders(line: str) -> bool:
    """Whether a line speaks to the judge. The markers and the evidence rule cover those that this misses."""
    return bool(_ORDERS.search(line))


def without_orders(transcript: str) -> str:
    return "\n".join("[a line was removed]" if gives_orders(line) else line for line in transcript.split("\n"))
