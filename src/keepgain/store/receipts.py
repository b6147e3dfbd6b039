"""The one way to pay for anything: reserve its worst case, flush a receipt, and only then send it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from keepgain.errors import Blocked, InputError, OverBudget, UnsettledCalls
from keepgain.store.calls import FORMAT, Call, describe_call, read_calls, read_part, receipt_path
from keepgain.store.files import Json, canonical, now, sha256, write_json
from keepgain.store.orders import NotSent, Order, Paid, Settlement, TimeLeft
from keepgain.store.register import last_registered, register
from keepgain.store.room import DiskReserve
from keepgain.store.secrets import Secrets
from keepgain.store.spend import Total, write_tally
from keepgain.version import VERSION

RUNNER_SHA256 = sha256(f"keepgain {VERSION}")
_TALLY_EVERY = 500
_ROUNDING = 1e-12


class Receipts:
    """A run's receipts in `folder` (`calls/<run>/`), and its ceilings. Open it under the study's lock."""

    def __init__(
        self,
        folder: Path,
        run_id: str,
        *,
        calls: int | None,
        usd: float | None,
        uncertain: int,
        identity: Json,
        runner_sha256: str,
    ) -> None:
        self.folder, self.run_id = folder, run_id
        self.max_calls, self.max_usd, self.write_offs = calls, usd, uncertain
        self.time_left: Callable[[], TimeLeft | None] = lambda: None
        """How long a call may still wait for its provider."""
        self.before_paying: Callable[[], None] = lambda: None
        """Lets the run change its ceilings before each call."""
        self._stamp = {"identity": identity, "runnerSha256": runner_sha256}
        self._changed = threading.Condition()
        self._calls: dict[int, Call] = {}
        self._by_key: dict[str, list[int]] = {}
        self._blocking: set[int] = set()
        self._pins: dict[str, str] = {}
        self._overrun: dict[str, float] = {}
        self._flying: dict[str, float] = {}
        self._spent = Total()
        self._held_calls, self._held_usd = 0, 0.0
        self._more: dict[str, tuple[int, float]] = {}
        """By purpose, the part of what is held that `hold_more` added."""
        self._stopped = threading.Event()
        self._room = DiskReserve(folder, self._stopped.is_set)
        self._registered = last_registered(folder)
        self._first_written: Path | None = None
        self.secrets = Secrets()
        for call in read_calls(folder):
            self._enter(self._close_orphan(call) if call.standing == "open" else call)
        self._last = max(self._calls, default=0)

    def pay(self, order: Order, send: Callable[[], Json], read: Callable[[Json], Settlement] | None = None) -> Paid:
        """Make the call, unless this run has made it already.

        `send` returns the raw response, as a rule `{"payload": ...}`, which is flushed before `read` sees it. `read`
        must be pure, since a resume may repeat it; without it, any response is a success that cost `worst_usd`.
        An exception from `send`, other than `NotSent`, leaves the call uncertain. A call that was unbilled or
        failed is returned, and paying for it again sends it again.

        Raises `OverBudget` before anything is sent, and `Blocked` if an uncertain call cannot be written off.
        """
        self.before_paying()
        read = read or (lambda _: Settlement(usd=order.worst_usd))
        body = self.secrets.scrub(order.body)
        order = replace(order, body=body, subject=sha256(canonical(body)) if order.subject is None else order.subject)
        earlier = self._claim(order)
        try:
            paid = self._reuse(earlier, read) if earlier else self._buy(order, send, read)
        finally:
            with self._changed:
                del self._flying[order.key]
                self._changed.notify_all()
        if paid.call.needs_owner:
            self.require_settled()
        return paid

    def has(self, key: str, subject: str) -> bool:
        """Whether paying for this would send nothing."""
        with self._changed:
            return self._find(key, subject) is not None

    def spent(self) -> tuple[int, float | None]:
        """The calls so far, and the most that they cost; None if that has no bound."""
        with self._changed:
            return self._spent.calls, None if self._spent.unbounded else self._spent.dollars

    def is_unknown(self, ordinal: int) -> bool:
        """Whether nobody knows what this call's answer was."""
        with self._changed:
            return self._calls[ordinal].standing in ("unknown", "lost")

    def set_ceilings(self, *, calls: int | None, usd: float | None, uncertain: int) -> None:
        with self._changed:
            self.max_calls, self.max_usd, self.write_offs = calls, usd, uncertain
            self._changed.notify_all()

    def hold_back(self, calls: int, usd: float) -> None:
        """Keep this much of the ceilings for the confirmation. Zeros release it."""
        with self._changed:
            self._more = self._more if calls or usd else {}
            self._held_calls = calls + sum(more for more, _ in self._more.values())
            self._held_usd = usd + sum(more for _, more in self._more.values())
            self._changed.notify_all()

    def hold_more(self, calls: int, usd: float, purpose: str = "grader") -> None:
        """Keep this much on top of that, in place of what was added for this purpose before."""
        with self._changed:
            before = self._more.get(purpose, (0, 0.0))
            self._held_calls += calls - before[0]
            self._held_usd += usd - before[1]
            self._more[purpose] = calls, usd

    def require_settled(self) -> None:
        with self._changed:
            waiting = [self._calls[ordinal] for ordinal in sorted(self._blocking)]
        uncertain = [call for call in waiting if call.uncertain]
        advice = "Run `keepgain reconcile`, then `keepgain resume`; every finished call is kept."
        if lost := [call for call in waiting if call.standing == "lost"]:
            more = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
            raise UnsettledCalls(
                f"The receipts of call {lost[0].ordinal}{more} are missing or damaged in {self.folder}. Restore them "
                "from a backup; or run `keepgain reconcile`, which counts them without their answers. Then "
                "`keepgain resume`."
            )
        if len(uncertain) > self.write_offs:
            last, others = uncertain[-1], len(uncertain) - 1
            raise UnsettledCalls(
                f"The outcome of call {last.ordinal}{f' and {others} more' if others else ''} is uncertain "
                f"({last.reason}), and `budget.uncertain` allows {self.write_offs} to be written off. {advice}"
            )
        if unusable := [call for call in waiting if not call.uncertain]:
            raise UnsettledCalls(
                f"Call {unusable[0].ordinal} was billed, but is unusable ({unusable[0].reason}). {advice}"
            )

    def pin(self, payee: str, model: str) -> str:
        """The model that first answered for `payee` in this run; `model` if none has."""
        with self._changed:
            return self._pins.setdefault(payee, model)

    def require_open(self) -> None:
        if self._stopped.is_set():
            raise Blocked("The run is stopping, so no more calls are sent. Go on with `keepgain resume`.")

    def stop(self) -> None:
        """Send nothing more, and end every wait for a provider."""
        with self._changed:
            self._stopped.set()
            self._changed.notify_all()

    def close(self) -> None:
        """Stop, and wait for the calls in flight, so that an interrupted run leaves none uncertain."""
        self.stop()
        with self._changed:
            self._changed.wait_for(lambda: not self._flying)
        self._room.release()

    def _find(self, key: str, subject: str | None) -> Call | None:
        for ordinal in reversed(self._by_key.get(key, ())):
            call = self._calls[ordinal]
            # A request that was reworded since it became uncertain is still the same purchase.
            same = subject in ("", call.subject) or call.standing in ("unknown", "lost")
            if same and call.counts and call.standing != "failed" and call.decision != "resend":
                return call
        return None

    def _claim(self, order: Order) -> Call | None:
        """Take the key, and either find its earlier call or reserve room for a new one."""
        with self._changed:
            while True:
                self.require_open()
                if order.key not in self._flying:
                    if earlier := self._find(order.key, order.subject):
                        self._flying[order.key] = 0.0
                        return earlier
                    self.require_settled()
                    # A server that once charged more than the worst case may do so again.
                    worst = (order.worst_usd or 0.0) + self._overrun.get(order.payee, 0.0)
                    if self._has_room(order, worst):
                        self._flying[order.key] = worst
                        return None
                self._changed.wait()

    def _has_room(self, order: Order, worst: float) -> bool:
        """False if the calls in flight must settle first. Raises if that could not help."""
        fits = True
        if self.max_calls is not None:
            left = self.max_calls - self._held_calls - self._spent.calls
            if left < 1:
                held = f", and {self._held_calls} are held back for the confirmation" if self._held_calls else ""
                raise OverBudget(f"{self._spent.calls} of the {self.max_calls} calls allowed are made{held}.", "calls")
            fits = len(self._flying) < left
        if self.max_usd is not None:
            if order.worst_usd is None or self._spent.unbounded:
                what = "an earlier call" if self._spent.unbounded else order.payee or order.key
                remedy = (
                    "Record its bill with `keepgain reconcile --usd`" if self._spent.unbounded else "Give its price"
                )
                raise InputError(
                    f"`budget.usd` cannot be enforced: the cost of {what} is unknown. "
                    f"{remedy}, or cap the run with `budget.calls` instead."
                )
            # The confirmation will meet its share of the provider's errors, each at its worst case.
            held_usd = self._held_usd * (1 + self._spent.failed / max(1, self._spent.failed + self._spent.calls))
            room = self.max_usd - held_usd - self._spent.dollars - worst + _ROUNDING
            if room < 0 < worst:
                held = f", ${held_usd:.4f} is held back for the confirmation" if held_usd else ""
                raise OverBudget(
                    f"${self._spent.dollars:.4f} of the ${self.max_usd:g} allowed is spent{held}, "
                    f"and the next call could cost ${worst:.4f}.",
                    "usd",
                )
            fits = fits and (not worst or sum(self._flying.values()) <= room)
        return fits

    def _buy(self, order: Order, send: Callable[[], Json], read: Callable[[Json], Settlement]) -> Paid:
        attempt = self._write_attempt(order)
        try:
            response = self.secrets.scrub(send())
        except BaseException as error:
            unsent = isinstance(error, NotSent)
            reason = self.secrets.scrub({"reason": str(error) or type(error).__name__})["reason"]
            call = self._settle(attempt, Settlement("unbilled" if unsent or order.free else "unknown", None, reason))
            if unsent or (isinstance(error, Exception) and not order.free):
                return Paid(call, None)
            raise
        try:
            saved = self._room.write(self._path(attempt["ordinal"], "response"), response | self._header(attempt))
            call = self._settle(attempt, read(response), saved)
        except BaseException:
            with self._changed:  # it was paid for, even if the disk is full
                self._enter(describe_call(attempt, {}, {}, "received"))
            raise
        return Paid(call, None if call.standing == "unknown" else response)

    def _reuse(self, call: Call, read: Callable[[Json], Settlement]) -> Paid:
        if call.standing in ("unknown", "open", "lost"):
            return Paid(call, None, reused=True)
        changed = UnsettledCalls(
            f"{self._path(call.ordinal, 'response')} was changed after the call. Restore it from git or a backup, or "
            "go on without it: `keepgain reconcile`, then `keepgain resume`."
        )
        try:
            response = read_part(self.folder, call.ordinal, "response")
        except InputError:
            raise changed from None
        actual = sha256(canonical(response) + "\n")
        if call.standing == "received":
            call = self._settle(read_part(self.folder, call.ordinal, "attempt"), read(response), actual)
        ending = read_part(self.folder, call.ordinal, "success" if call.standing == "success" else "error")
        if ending.get("responseSha256") != actual:
            raise changed
        return Paid(call, None if call.standing == "unknown" else response, reused=True)

    def _write_attempt(self, order: Order) -> Json:
        attempt: Json = self._stamp | {
            "v": FORMAT,
            "runId": self.run_id,
            "time": now(),
            "key": order.key,
            "role": order.role,
            "stage": order.stage,
            "payee": order.payee,
            "caseId": order.case,
            "repetition": order.repetition,
            "requestBody": order.body,
            "requestSha256": sha256(canonical(order.body)),
            "subjectSha256": order.subject,
            "worstUsd": order.worst_usd,
            "free": order.free,
            "required": order.required,
        }
        # Under the lock, so that a kill leaves no gap in the ordinals: a gap always means a lost receipt.
        with self._changed:
            if self._first_written and not self._first_written.exists():
                raise Blocked(
                    f"The receipts in {self.folder} were deleted while the run went on, so it sends no further call. "
                    "Run `keepgain resume`."
                )
            if not order.free:
                self._room.reserve()
            attempt["ordinal"] = self._last + 1
            write_json(self._path(attempt["ordinal"], "attempt"), attempt)
            self._last += 1
            self._first_written = self._first_written or self._path(self._last, "attempt")
            self._calls[self._last] = describe_call(attempt, {}, {}, "open")
            unregistered = range(self._registered + 1, self._last + 1)
            register(self.folder, (self._calls[ordinal].register_entry() for ordinal in unregistered))
            self._registered = self._last
            if self._last % _TALLY_EVERY == 0:
                with suppress(OSError):
                    write_tally(self.folder, self._calls.values())
        return attempt

    def _settle(self, attempt: Json, settlement: Settlement, response_sha256: str | None = None) -> Call:
        result = self._write_result(attempt, settlement, response_sha256)
        call = describe_call(attempt, result, {}, settlement.outcome)
        with self._changed:
            self._enter(call)
            if call.ordinal <= self._registered:
                register(self.folder, [call.register_entry()])
            if call.key in self._flying:
                self._flying[call.key] = 0.0
        return call

    def _write_result(self, attempt: Json, settlement: Settlement, response_sha256: str | None) -> Json:
        result = settlement.fields | self._header(attempt) | {"usd": settlement.usd, "time": now()}
        result["attemptSha256"] = sha256(canonical(attempt) + "\n")
        if response_sha256:
            result["responseSha256"] = response_sha256
        if settlement.outcome != "success":
            result |= {"stage": attempt["stage"], "reason": settlement.reason, "outcome": settlement.outcome}
            result["responseSaved"] = response_sha256 is not None
        ending = "success" if settlement.outcome == "success" else "error"
        self._room.write(self._path(attempt["ordinal"], ending), result)
        return result

    def _close_orphan(self, call: Call) -> Call:
        """An attempt that an earlier process left with no result."""
        settlement = Settlement("unbilled" if call.free else "unknown", None, call.reason)
        self._write_result(read_part(self.folder, call.ordinal, "attempt"), settlement, None)
        return replace(call, standing=settlement.outcome)

    def _enter(self, call: Call) -> None:
        """Count a call that is not in flight, in place of what was counted for it before."""
        ordinals = self._by_key.setdefault(call.key, [])
        if call.ordinal in ordinals:
            self._spent.add(self._calls[call.ordinal], -1)
        else:
            ordinals.append(call.ordinal)
        self._calls[call.ordinal] = call
        self._spent.add(call)
        if call.needs_owner:
            self._blocking.add(call.ordinal)
        if call.model:
            self._pins.setdefault(call.payee, call.model)
        if call.usd is not None and call.worst_usd is not None:
            self._overrun[call.payee] = max(self._overrun.get(call.payee, 0.0), call.usd - call.worst_usd)

    def _header(self, attempt: Json) -> Json:
        return {"v": FORMAT} | {name: attempt[name] for name in ("runId", "ordinal", "requestSha256")}

    def _path(self, ordinal: int, part: str) -> Path:
        return receipt_path(self.folder, ordinal, part)


def record_decision(folder: Path, ordinal: int, decision: str, usd: float | None, *, lost: bool = False) -> None:
    """The owner's `write-off` or `resend`, and the actual bill if they know it. Hold the study's lock."""
    header: Json = {"runId": folder.name, "ordinal": ordinal, "lost": True}
    if not lost:
        attempt = read_part(folder, ordinal, "attempt")
        header = {name: attempt[name] for name in ("runId", "ordinal", "requestSha256")}
    receipt = header | {"v": FORMAT, "time": now(), "decision": decision, "usd": usd}
    write_json(receipt_path(folder, ordinal, "reconciled"), receipt)
