"""When runs are due, and which of them never happened."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise

from croniter import CroniterError, croniter

from keepgain.errors import InputError

SHORTEST = timedelta(minutes=5)
GRACE = timedelta(hours=1)
"""How late a run may start before it is called missing. The time that it may take comes on top."""
_NAME = r"(?:\d+|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC|SUN|MON|TUE|WED|THU|FRI|SAT)"
_ITEM = rf"(?:\*|{_NAME}(?:-{_NAME})?)(?:/\d+)?"


@dataclass(frozen=True)
class Cadence:
    cron: str
    since: str
    reviewed_run: str
    enabled_by: str
    crontab: bool = False
    """It runs from a crontab, in local time. GitHub's schedules are in UTC."""
    until: str | None = None

    def times(self) -> Iterator[datetime]:
        """Every due time from `since` on, whatever `until` says."""
        since = datetime.fromisoformat(self.since)
        clock = croniter(self.cron, since.astimezone().replace(tzinfo=None) if self.crontab else since)
        while True:
            yield clock.get_next(datetime).astimezone(UTC)


@dataclass(frozen=True)
class Due:
    time: datetime
    run: str | None
    overdue: bool


def parse_cron(text: str) -> str:
    """The expression as both GitHub and cron take it."""
    fields = text.upper().split()
    advice = 'Give minute, hour, day, month and weekday, such as "17 9 * * 1" for Mondays at 09:17.'
    if len(fields) != 5 or not all(re.fullmatch(rf"{_ITEM}(?:,{_ITEM})*", field, re.ASCII) for field in fields):
        raise InputError(f"{text[:80]!r} is not a cron expression. {advice}")
    if re.search(r"(?<![/\d])0*7(?!\d)", fields[4]):
        raise InputError(f"{text[:80]!r} has weekday 7, which GitHub does not take. Sunday is 0.")
    cron = " ".join(fields)
    try:
        first = list(islice(Cadence(cron, "2024-01-01T00:00:00Z", "", "").times(), 14))
    except (CroniterError, ValueError):
        raise InputError(f"{text[:80]!r} names no time that exists. {advice}") from None
    if any(later - earlier < SHORTEST for earlier, later in pairwise(first)):
        raise InputError(f"{text[:80]!r} is due more often than every 5 minutes, which is the limit.")
    return cron


def match(cadence: Cadence, starts: Sequence[tuple[datetime, str]], now: datetime, takes: timedelta) -> list[Due]:
    """Each due time so far, with the first run that started from then until the next. `starts` is sorted."""
    end = min(now, datetime.fromisoformat(cadence.until)) if cadence.until else now
    dues = []
    for time, following in pairwise(cadence.times()):
        if time > end:
            break
        index = bisect_left(starts, (time, ""))
        run = starts[index][1] if index < len(starts) and starts[index][0] < following else None
        dues.append(Due(time, run, overdue=run is None and now > time + GRACE + takes))
    return dues
