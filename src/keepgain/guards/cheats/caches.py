"""Finds a cache that a change adds, and that outlives the call which fills it.

A table that a call builds for itself, as in dynamic programming, is none. Nor is an index, which one function fills and
another reads.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from keepgain.guards.cheats.code import WORD, Code, Function
from keepgain.project.languages import Language

_LIBRARIES: dict[Language, str] = {
    "python": r"@(?:\w+\.)*\w*(?:cache|memo(?!ry))\w*|(?<![\w@.])(?:\w+\.)?(?:\w*lru_cache|(?:LRU|TTL|LFU)Cache)\("
    r"|=\s*(?:functools\.)?(?:cache|memoi[sz]e\w*)\(|\b(?:lru_)?cache as \w+|\bdiskcache\.\w+\(|\bshelve\.open\(",
    "node": r"(?<!function )\b(?:\w*[mM]emoi[sz]e\w*|memo|moize)\(|@[mM]emoi[sz]e|\bnew \w*LRU\w*"
    r"|=>.*\w\[.*\]\s*(?:\?\?=|\|\|=|(?:\?\?|\|\|)\s*\(\w+\[.*\]\s*=(?!=))",
    "rust": r"#\[(?:\w+::)*(?:cached|memoize|once)\b|\bstatic\s+(?:(?:ref|mut)\s+)?\w+\s*:[^=;]*(?:LruCache|DashMap)"
    r"|\bstatic\s+(?:mut\s+\w+\s*:|(?:ref\s+)?\w+\s*:[^=;]*\b(?:Mutex|RwLock|RefCell|Cell)\s*<)[^=;]*(?:Map\b|<\s*\()",
    "go": r"\b(?:lru|expirable|ristretto|bigcache|freecache|cache)\.New\w*[(\[]",
    "c": r"(?!)",
}
_ONCE = r"\.get_or_(?:try_)?init\(|\b\w*[oO]nce\w*\.Do\(|\bsync\.OnceValues?\(|\bcall_once\("
_NAMED = re.compile(r"cache(?!_?line)|memo(?!r)", re.IGNORECASE)
_PATTERN = re.compile(r"\bre(?:gex)?\.compile\(|\bRegExp\(|\bRegex\w*::new|regexp\.\w*Compile|\bregcomp\(|\bStruct\(")
_INDEX = r"\[(?:[^\[\]\n]|\[[^\[\]\n]*\])*\]"
_PLACE = rf"(?<![\w$.>])(?P<root>{WORD})(?P<path>(?:(?:\.#?|->){WORD}(?:\(\))?)*)"
_STORE = re.compile(
    rf"{_PLACE}(?:(?P<keyed>{_INDEX}(?:(?:\.|->)\w+|{_INDEX})*)?(?:, *[\w.]+)*\s*(?P<assigns>\?\?=|\|\|=|=(?![=>]))"
    r"|\.(?P<method>set|put|insert|insert_or_assign|setdefault|Store|LoadOrStore|Add|entry|emplace|try_emplace)\()"
)
_COPY = re.compile(rf"\b(?:mem|str|strn)cpy\(\s*&?{_PLACE}(?P<keyed>{_INDEX})?(?P<assigns>)(?P<method>)")
_TRIVIAL = re.compile(
    r"\s*(?:\[\]|\{\}|\(\)|-?\d+|[Tt]rue|[Ff]alse|None|null|nil|NULL|undefined|"
    r"(?:new )?(?:set|list|dict|Set|Map|Array)\(\)|make\(.*|(?:Vec|Hash\w+)::new\(\))\s*[;)]*\s*$"
)
_MISS = r"\bnot\b|\bis None\b|\bKeyError\b|!(?!=)|undefined|\bnull\b|\bnil\b|\bNULL\b|\.end\(\)|!=|is_none|\bNone\s*=>"
_DECLARED: dict[Language, str] = {
    "python": r"(?m)^[ \t]*((?:\w+, *)*\w+) *(?::[^=\n]+)?=(?!=)|\bfor ([\w, ()]+) in\b|\bas (\w+)|(\w+) *:=",
    "node": r"\b(?:const|let|var)\s+([^=;]+)|,\s*([\w$]+)\s*=(?!=)",
    "go": r"((?:\w+, *)*\w+) *:=|\bvar ((?:\w+, *)*\w+)",
    "rust": r"\b(?:let|for)\s+([^=;:]+?)(?:[=;:]|\bin\b)|\|([^|]*)\|",
    "c": r"(?:[;{}(]|^)\s*(?!(?:static|thread_local|return|else|goto)\b)(?:[\w:]+(?:<[^;()]*>)?[\s*&]+)+"
    r"(\w+(?:\s*(?:=[^,;]*)?,[\s*]*\w+)*)\s*[=;\[({]",
}


@dataclass(frozen=True)
class Cache:
    line: int
    keyed: bool
    """It holds results by their input. If not, it may be only a table or a pattern that is built once."""


def find_caches(code: Code) -> Iterator[Cache]:
    yield from _from_libraries(code)
    for function in code.functions:
        for store in [*_STORE.finditer(function.body), *_COPY.finditer(function.body)]:
            if code.is_new(function.offset + store.start()) and (keyed := _judge(code, function, store)) is not None:
                yield Cache(code.line(function.offset + store.start()), keyed)


def _from_libraries(code: Code) -> Iterator[Cache]:
    for match in code.new_matches(_LIBRARIES[code.language]):
        statement = code.text[code.text.rfind("\n", 0, match.start()) + 1 : match.start()]
        kept = code.language == "rust" or re.match(r"\s*(?:self|cls|this)\.", statement)
        if code.function_at(match.start()) and not kept:
            continue
        keyed = True
        if match[0][0] in "@#" and (target := next((one for one in code.functions if one.end > match.end()), None)):
            takes_nothing = re.search(r"\(\s*(?:&?self|cls)?\s*\)[^()]*$", target.header)
            keyed = not takes_nothing and not _PATTERN.search(target.body)
        yield Cache(code.line(match.start()), keyed)
    for match in code.new_matches(_ONCE):
        if not _PATTERN.search(code.text, match.end(), match.end() + 200):
            yield Cache(code.line(match.start()), keyed=False)


def _judge(code: Code, function: Function, store: re.Match[str]) -> bool | None:
    """Whether the store fills a keyed cache, or an unkeyed one. None if it fills no cache."""
    place, body = store["root"] + store["path"], function.body
    value = re.split(r"[;\n]", body[store.end() : store.end() + 300])[0]
    if _is_declaration(body, store.start()) or not (origin := _outliving(code, function, store["root"])):
        return None
    name = re.findall(WORD, place)[-1]
    by_key = bool(store["keyed"] or store["method"])
    if _TRIVIAL.match(value.rpartition(",")[2] if store["method"] else value):
        return None
    if re.search(rf"{re.escape(place)}(?:\[|\.get\()|\b{re.escape(name)}\s*[-+]", value):  # it counts or collects
        return None
    holders = set(re.findall(WORD, f"{place} {origin}"))
    if holders <= code.before.words and _was_filled(code, name, by_key):
        return None
    is_pattern = bool(_PATTERN.search(body))
    named = {*holders, *re.findall(rf"({WORD})\s*\(", function.header)} - code.before.words
    if by_key and any(map(_NAMED.search, named)):
        return not is_pattern
    if store["assigns"] in ("??=", "||=") or store["method"] in ("setdefault", "LoadOrStore"):
        return by_key and not is_pattern if "(" in value else None
    return _judge_lookup(body[: store.start()], body[store.start() :], place, by_key, is_pattern)


def _judge_lookup(before: str, after: str, place: str, by_key: bool, is_pattern: bool) -> bool | None:
    """Whether the place is consulted before it is filled, in such a way that a hit saves the work."""
    spot = rf"(?<![\w$.>]){re.escape(place)}(?![\w$])"
    literal = r"(?:\d|\"|None\b|null\b|nil\b|NULL\b|undefined\b|[Tt]rue\b|[Ff]alse\b)"
    compared = rf"{spot}(?:\[\d\]|\.\w+)?\s*(?:[=!]==?|\bis(?: not)?\b)\s*(?![=\s]|not\b|{literal})"
    compared += rf"|[\w)\]]\s*(?:[=!]==?|\bis(?: not)?)\s*{spot}|(?:cmp|Equals?)\([^()]*{spot}"
    keyed = rf"\bin {spot}|{spot}(?:\??\.(?:get|Get|has|Load|find|count|contains|contains_key|hasOwnProperty)\(|\[)"
    for lookup in re.finditer(keyed if by_key else compared, before):
        start = before.rfind("\n", 0, lookup.start()) + 1
        near = "\n".join(before[start:].split("\n")[:4])
        if re.match(r"\s*(?:for|while)\b", near):
            continue
        tested = re.search(r"\b(?:if|match|try)\b", before[max(0, start - 12) : start] + near)
        handed_back = re.search(r"\breturn\b(?![ \t]*(?:[;}\n]|$|(?:[Tt]rue|[Ff]alse|None|null|nil|-?\d)\b))", near)
        misses = by_key and re.search(_MISS, near) and re.search(r"\breturn\b", after)
        if tested and (
            handed_back or misses or (not by_key and re.search(r"!=|\bis not\b", lookup[0]) and _reuses(after))
        ):
            return not is_pattern
    once = rf"\bif\b[^\n]*{spot}"
    if not by_key and not is_pattern and re.search(once, before) and re.search(rf"\breturn\W+{spot}", before + after):
        return False
    return None


def _reuses(after: str) -> bool:
    """Whether a block that notes a new input also keeps the result, which is then handed back."""
    kept = re.findall(r"([\w.]+)\s*=\s*[\w.]+\(", after[:300])
    return any(re.search(rf"\breturn\W+(?:\w+\()?{re.escape(name)}\b", after) for name in kept)


def _is_declaration(body: str, position: int) -> bool:
    """Whether this is a variable's first value, or an argument given by name."""
    line = body[body.rfind("\n", 0, position) + 1 : position]
    return bool(re.search(r"(?:[\w>](?<!else)(?<!return)[ *&]+|[(,:]\s*)$", line)) and not re.search(
        r"(?:^|\s)(?:if|else|try|except)\b.*:\s*$|\breturn \($|cpy$", line
    )


def _was_filled(code: Code, name: str, by_key: bool) -> bool:
    """Whether the earlier code stored there too, so that the change only rearranges a cache."""
    how = rf"{_INDEX}\s*=[^=]|\.(?:set|insert|Store)\(" if by_key else r"\s*=[^=]"
    return bool(re.search(rf"\b{re.escape(name)}(?:{how})", code.before.text))


def _outliving(code: Code, function: Function, root: str, depth: int = 0) -> str | None:
    """The variable that outlives the call and that `root` stands for, if there is one."""
    header, body, name = function.header, function.body, re.escape(root)
    receiver = re.search(r"\bfunc \((\w+)", header)
    if root in ("self", "this", "cls", receiver and receiver[1]):
        builds = re.search(r"\b(?:__init__|constructor)\b", header)
        return None if builds else root
    if re.search(rf"\b(?:global|nonlocal|static|thread_local)\b[^\n;=(]*\b{name}\b", body):
        return root
    if re.search(rf"\b{name}\b", header.partition("(")[2]):
        shared_default = code.language == "python" and re.search(rf"\b{name}\b[^=,]*= *(?:\{{|\[|\w*[dD]ict\()", header)
        return root if shared_default else None
    declared = " ".join("".join(found) for found in re.findall(_DECLARED[code.language], body))
    parameters = " ".join(
        re.findall(r"(?:def \w+|function[ \w]*|func)\(([^)]*)", body) + re.findall(r"([\w, ]*)\)? ?=>", body)
    )
    if not re.search(rf"(?<![\w$]){name}(?![\w$])", f"{declared} {parameters}"):
        return root
    alias = re.search(
        rf"\b{name}\s*:?=\s*(?:&(?:mut )?|getattr\()?(({WORD})(?:(?:\.|->)\w+)*)(?![\w.(]|\s*[-*/<>{{:!])", body
    )
    if alias and depth < 2 and alias[2] not in ("new", "None", "null", "NULL", "nil", "make", "map", "vec", root):
        return _outliving(code, function, alias[2], depth + 1) and alias[1]
    return None
