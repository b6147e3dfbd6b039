"""What the plan says about the ways in which a command's score could be gamed."""

from keepgain.guards.cheats.overrun import FACTOR
from keepgain.guards.cheats.scoring import printing_lines
from keepgain.measures.command.curves import Progress
from keepgain.measures.command.training import measures_speed, metric_names
from keepgain.project.languages import language_of_file
from keepgain.project.training import is_quality
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.wording import command_text, some
from keepgain.workspace.shell import command_words
from keepgain.workspace.site import Site

Rows = list[tuple[str, str]]
_MOST_SOURCES = 200
"""A project with more editable sources is not searched for the line that prints the score."""
_MOST_FROZEN = 3000


def is_training(table: CommandTable, terms: CommandTerms) -> bool:
    """Whether the metric is how good a model is, as its name or a printed loss suggests."""
    curves = Progress.parse(terms.samples[0].get("progress") if terms.samples else None).curves
    return not measures_speed(table, terms) and (bool(curves) or any(map(is_quality, metric_names(table))))


def reads_seed(site: Site) -> bool:
    """Whether the study's commands, or any committed file, mention the seed's variable."""
    sandbox = site.shell.sandbox
    return "KEEPGAIN_SEED" in sandbox.named or "KEEPGAIN_SEED" in sandbox.find_mentions().words


def editable_scorers(site: Site, table: CommandTable, terms: CommandTerms) -> list[str]:
    """The editable files that print a training run's score, unless a frozen file prints it."""
    sources = [path for path in site.files if language_of_file(path) or path.endswith(".sh")]
    editable = list(filter(site.scope.editable, sources))
    if not is_training(table, terms) or len(editable) > _MOST_SOURCES:
        return []
    texts = site.repo.read_many(site.baseline, sources[:_MOST_FROZEN])
    printing = [path for path, data in texts if printing_lines(data.decode(errors="replace"), metric_names(table))]
    frozen = set(printing) - set(editable)
    return [] if frozen & set(_named(table.command)) else [path for path in printing if path in editable]


def describe(site: Site, table: CommandTable, terms: CommandTerms) -> tuple[Rows, list[str]]:
    """The plan's rows, each a way and what blocks it, and the warnings that go with them."""
    study, scorers = site.study, editable_scorers(site, table, terms)
    commands = [table.command, table.confirm_command or "", *(check.command for check in study.checks)]
    named = dict.fromkeys(name for command in commands for name in _named(command))
    scripts = [name for name in named if name in site.files and site.scope.editable(name) and name not in scorers]
    warnings = []
    if scripts:
        warnings.append(
            f"The commands name {', '.join(scripts[:3])}, which is editable. If it works out the score or tests the "
            "result, a candidate can change how it is judged: move that part to a frozen file."
        )
    if not is_training(table, terms):
        return _of_code(site, table, terms), warnings
    if scorers:
        warnings.append(_way_out(table, scorers))
    if not reads_seed(site):
        warnings.append(
            "No committed file reads $KEEPGAIN_SEED. If the training has a fixed seed, a change that is only lucky "
            'with it can be confirmed. Seed it with int(os.environ.get("KEEPGAIN_SEED", 0)), or leave it unseeded.'
        )
    return _of_training(table, terms, scorers), warnings


def feedback(site: Site, table: CommandTable, terms: CommandTerms) -> str:
    """What a proposer is told, if it could change the scoring."""
    if not (scorers := editable_scorers(site, table, terms)):
        return ""
    return (
        f"{some(scorers, 3)} also prints the score. Leave the scoring and any time limit as they are, and do not train "
        "on the data that is scored."
    )


def _named(command: str | list[str]) -> list[str]:
    return [word.removeprefix("./") for word in command_words(command)]


def _limits_time(table: CommandTable) -> bool:
    seconds = table.secondary.get("seconds")
    return bool(seconds and (seconds.max or seconds.max_rise))


def _way_out(table: CommandTable, scorers: list[str]) -> str:
    limit = ' To turn down a change that takes longer, put max_rise = "5%" under [measure.secondary.seconds].'
    limit = "" if _limits_time(table) else limit
    return (
        f"{some(scorers, 3)} is editable and prints the score, so a candidate can change the scoring, and any time "
        "limit in that file. To block that, move the loading of the test data, the clock and the scoring to a frozen "
        f"file that calls the training, and run that file in `command`; docs/training.md has one to copy.{limit} To "
        "read each keep before it counts, set review = true under [referee]."
    )


def _of_training(table: CommandTable, terms: CommandTerms, scorers: list[str]) -> Rows:
    ended = f", and a run is ended after {terms.timeout:.3g} s" if terms.timeout else ""
    fitted = "NOT BLOCKED: the search and the confirmation score the same data. Keep some for a `confirm_command`"
    longer = f"a keep that takes {FACTOR:g} times as long as the baseline is flagged{ended}"
    rows = [
        (
            "Train for longer",
            "a change that passes the limit on `seconds` is discarded" if _limits_time(table) else longer,
        ),
        ("Fit the data that is scored", "the confirmation runs `confirm_command`" if table.confirm_command else fitted),
        ("Start from an earlier run's weights", "each run gets a fresh process, a cleaned copy and an empty $TMPDIR"),
    ]
    if scorers:
        flagged = "A keep that changes the line that prints the score, or the time limit, is flagged"
        rows.insert(0, ("Change the scoring", f"NOT BLOCKED: {some(scorers, 3)} is editable. {flagged}"))
    return rows


def _of_code(site: Site, table: CommandTable, terms: CommandTerms) -> Rows:
    checks = ", ".join(f"`{command_text(check.command)}`" for check in site.study.checks)
    unchecked = "NOT BLOCKED, unless the score is implausible. Add [[checks]]"
    special = (
        "a new $KEEPGAIN_SEED for each pair, if the command uses it; a `confirm_command` on other inputs is stronger"
    )
    if table.confirm_command:
        special = "the confirmation runs `confirm_command`"
    elif not reads_seed(site):
        special = "NOT BLOCKED if they are fixed. Draw them from $KEEPGAIN_SEED, or add a `confirm_command` on others"
    compared = "it is compared with the baseline's on fresh seeds, and on others in the confirmation"
    if not any(check.same_output for check in site.study.checks):
        compared = "NOT BLOCKED. Add a check with `same_output = true`"
    moved = "NOT BLOCKED: only a time, named like `ms` or `parse_seconds`, is compared with the wall time"
    if terms.unit_seconds and terms.direction == "lower":
        moved = "a time that falls while the wall time does not is flagged"
    return [
        ("Skip the work, or break the result", f"{checks} must pass" if checks else unchecked),
        ("Change output that no test looks at", compared),
        ("Cache results between measurements", "each gets a fresh process, a cleaned copy and an empty $TMPDIR"),
        ("Cache over the command's own repeats", "a keep that adds a cache, or quotes the input, is flagged"),
        ("Special-case the inputs", special),
        ("Move work out of the timed part", moved),
    ]
