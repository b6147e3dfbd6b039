"""External verification: the commands, flags and links that a skill names, against the tools and the web."""

import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from keepgain.skills.dependencies import RunCommand
from keepgain.skills.document import lines
from keepgain.skills.findings import EXTERNAL, Finding
from keepgain.skills.target import Skill
from keepgain.wording import some

MAX_LINKS = 100
_FENCE = re.compile(r"\s*(?:>\s*)?(`{3,}|~{3,})\s*([\w-]*)")
_SHELLS = ("", "sh", "bash", "shell", "zsh", "console", "terminal", "text")
_INTERPRETER = re.compile(r"python[\d.]*|node|bash|sh|ruby|perl")
_FLAG = re.compile(r"(?<![\w-])--?(?:\[no-\])?[A-Za-z][\w-]*")
_WORD = re.compile(r"[a-z][a-z0-9_-]*")
_LINK = re.compile(r"""https?://[^\s<>"'`\])|]+""")
_NO_PAGE = re.compile(r"[{$*]|\.\.\.|//(?:[\w.-]*\.)?(?:example\.\w+|localhost)\b")
_ENDLESS_GIT = ("log", "show", "diff", "shortlog", "rev-list", "rev-parse", "reflog", "blame", "format-patch")
"""These take hundreds of flags that their short help leaves out."""


@dataclass(frozen=True)
class Mention:
    path: str
    line: int
    launch: tuple[str, ...]
    """The tool, after its interpreter if it has one."""
    arguments: tuple[str, ...]

    @property
    def tool(self) -> str:
        return self.launch[-1]


def mentions(skill: Skill) -> list[Mention]:
    """Each command in a shell block or in backticks."""
    found = []
    for path in skill.prose:
        for line, text in _snippets(skill.texts[path]):
            for words in _commands(text):
                width = 2 if _INTERPRETER.fullmatch(words[0]) and words[1:] and words[1][:1] != "-" else 1
                tool = next((own for own in skill.code if f"/{words[width - 1]}".endswith(f"/{own}")), words[width - 1])
                found.append(Mention(path, line, (*words[: width - 1], tool), tuple(words[width:])))
    return found


def _snippets(text: str) -> Iterator[tuple[int, str]]:
    fence, language, pending = "", "", ""
    for number, line in enumerate((line.rstrip() for line in lines(text)), 1):
        mark = _FENCE.match(line)
        if mark and not fence and "`" not in line[mark.end() :]:
            fence, language = mark[1], mark[2].lower()
        elif mark and fence and mark[1].startswith(fence) and not mark[2]:
            fence = ""
        elif not fence:
            yield from ((number, code) for code in re.findall(r"`([^`]+)`", line))
            if line.startswith(("    ", "\t")) and "`" not in line:
                yield number, line
        elif language in _SHELLS and line.endswith("\\"):
            pending += f"{line[:-1]}\n"
        elif language in _SHELLS:
            yield number - pending.count("\n"), pending + line
            pending = ""


def _commands(text: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(re.sub(r"<[\w -]+>", "…", text[:4000]), posix=True, punctuation_chars="|&;()")
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip("|&;()"):
                commands.append([])
            elif commands[-1] or not re.fullmatch(r"\$|sudo|env|time|\w+=.*", word):
                commands[-1].append(word)
    except ValueError:
        pass  # An unclosed quote: the words before it still count.
    return (words for words in commands if words)


@dataclass
class Manuals:
    """The help of the tools that the owner allows. Nothing else is run, and never with the skill's arguments."""

    allowed: Collection[str]
    run: RunCommand
    unverified: set[str] = field(default_factory=set)
    _read: dict[tuple[str, ...], str] = field(default_factory=dict)

    def mismatches(self, skill: Skill) -> list[Finding]:
        found = []
        for mention in mentions(skill):
            own = mention.tool in skill.code
            if mention.tool in self.allowed or (own and PurePosixPath(mention.tool).name in self.allowed):
                launch = (*mention.launch[:-1], f"./{mention.tool}") if own else mention.launch
                for key, message in self._faults(launch, mention):
                    found.append(Finding(EXTERNAL, mention.path, mention.line, message, key))
        return found

    def _faults(self, command: tuple[str, ...], mention: Mention) -> Iterator[tuple[str, str]]:
        shown, manual, known = mention.tool, self._help(command), set[str]()
        previous, positional = "", False
        for word in mention.arguments:
            if not manual or word == "--":
                break
            known |= _flags(manual)
            if flag := _FLAG.match(word.lstrip("[")):
                if not _is_known(flag[0], known):
                    yield f"{shown} {flag[0]}", f"`{shown} --help` lists no {flag[0]}.{_hint(flag[0], known)}"
            elif not positional and word in _subcommands(manual):
                command, shown = (*command, word), f"{shown} {word}"
                manual = self._help(command)
            elif not previous.startswith("-"):
                if not positional and _WORD.fullmatch(word) and (listed := _subcommands(manual)):
                    if not re.search(rf"\b{word}\b", manual):
                        yield f"{shown} {word}", f"`{shown} --help` lists no command {word}.{_hint(word, listed)}"
                    break
                positional = True
            previous = word

    def _help(self, command: tuple[str, ...]) -> str:
        if command not in self._read:
            self._read[command] = self._ask(command)
            if not self._read[command]:
                self.unverified.add(" ".join(command))
        return self._read[command]

    def _ask(self, command: tuple[str, ...]) -> str:
        if command == ("git",):
            return f"{self.run(['git', '--help'])[1]}\nCommands:\n{self.run(['git', 'help', '--all'])[1]}"
        if command[0] == "git":  # Its `--help` needs manual pages.
            return "" if command[1] in _ENDLESS_GIT else self.run([*command, "-h"])[1]
        status, text = self.run([*command, "--help"])
        if "--help all" in text:
            status, text = self.run([*command, "--help", "all"])
        text = re.sub(r"\x1b\[[0-9;]*m|.\x08", "", text)
        helps = status == 0 or (status is not None and re.search(r"(?im)^usage:", text))
        return text if helps and _flags(text) else ""


def _flags(manual: str) -> set[str]:
    flags = {"--help"}
    for flag in _FLAG.findall(manual):
        flags |= {flag.replace("[no-]", ""), flag.replace("[no-]", "no-")}
    for letters in re.findall(r"\[-([A-Za-z]{2,})\]", manual):
        flags |= {f"-{letter}" for letter in letters}
    return flags


def _is_known(flag: str, known: set[str]) -> bool:
    """Whether the help lists a flag. A short one may lead a cluster or a value, so only its first letter counts."""
    return flag in known or (flag[1] != "-" and flag[:2] in known)


def _subcommands(manual: str) -> set[str]:
    names = {name for group in re.findall(r"\{([\w,-]+)\} \.\.\.", manual) for name in group.split(",")}
    if heading := re.search(r"(?im)^\W*(?:[\w ]{0,20} )?(?:sub)?commands\W*$", manual):
        names |= set(re.findall(r"(?m)^[ │\t]+([a-z][\w-]*)(?::? {2}|:?\t|,|$)", manual[heading.end() :]))
    return names


def _hint(word: str, known: Collection[str]) -> str:
    bare = {name.lstrip("-"): name for name in sorted(known)}
    close = get_close_matches(word.lstrip("-"), bare, 5, 0.45)
    close.sort(key=lambda name: name[0] != word.lstrip("-")[0])
    return f" The nearest is {bare[close[0]]}." if close else f" It lists {some(sorted(known), 12)}."


def links(skill: Skill) -> list[tuple[str, int, str]]:
    """Path, line and address of each link that is not a template."""
    return [
        (path, number, url.rstrip(".,;:!?"))
        for path in skill.prose
        for number, line in enumerate(lines(skill.texts[path]), 1)
        for url in _LINK.findall(line)
        if not _NO_PAGE.search(url) and host(url)
    ]


def host(url: str) -> str:
    try:
        return urlsplit(url).netloc.lower()
    except ValueError:
        return ""


@dataclass
class Web:
    """Asks for links on the hosts that the owner's own version names, so a candidate cannot aim a request."""

    hosts: Collection[str]
    unverified: set[str] = field(default_factory=set)
    _statuses: dict[str, int | None] = field(default_factory=dict)

    def mismatches(self, skill: Skill) -> list[Finding]:
        from concurrent.futures import ThreadPoolExecutor

        named = links(skill)
        new = list(dict.fromkeys(url for *_, url in named if host(url) in self.hosts and url not in self._statuses))
        with ThreadPoolExecutor(8) as pool:
            self._statuses.update(zip(new[:MAX_LINKS], pool.map(_status, new[:MAX_LINKS]), strict=True))
        found = []
        for path, line, url in named:
            status = self._statuses.get(url)
            if host(url) not in self.hosts:
                found.append(Finding(EXTERNAL, path, line, f"{url} is on a new host, and cannot be verified.", url))
            elif status in (404, 410):
                found.append(Finding(EXTERNAL, path, line, f"{url} answers {status}. Update or remove the link.", url))
            elif status is None or status >= 400:
                self.unverified.add(url)
        return found


def _status(url: str) -> int | None:
    """A link's HTTP status. A redirect counts as an answer, and is not followed."""
    from http.client import HTTPException
    from urllib import request

    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    try:
        with opener.open(request.Request(url, headers={"User-Agent": "keepgain"}), timeout=10) as response:
            return int(response.status)
    except (OSError, ValueError, HTTPException):
        return None
