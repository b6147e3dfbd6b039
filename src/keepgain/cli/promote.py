"""promote: from the keeps that the owner chose, through a fresh confirmation if they need one, to files or branches."""

import shlex
import sys
from functools import partial
from pathlib import Path

from keepgain.cli.climb import opened, showing
from keepgain.cli.options import require_yes
from keepgain.cli.plan_text import table
from keepgain.engine import commits, driver, opening, reconfirm
from keepgain.engine.drop import latest_family
from keepgain.engine.family import Family
from keepgain.engine.plan import Plan
from keepgain.engine.promote import RunPromotion, examine, refuse_if_in_the_way, require_finished
from keepgain.engine.replaying import replay
from keepgain.engine.session import Session
from keepgain.errors import InputError, KeepgainError
from keepgain.report import members, words
from keepgain.report.commits import commit_message
from keepgain.report.pull_request import Part, pull_request
from keepgain.report.text import one_line, printable
from keepgain.report.view import View, study_option
from keepgain.store.files import write_bytes
from keepgain.store.keeps import Carried, Keep
from keepgain.study.place import find_place, read_object
from keepgain.wording import dollars, plural, rough_duration
from keepgain.workspace.versions import current_version

_ROWS_OF_THE_PLAN = ("Measure", "Request", "Cases", "Confirmable", "Confirmation", "Check", "Paid by")


def promote(
    study: Path | None,
    approval: Path | None,
    only: list[str],
    branch: str | None,
    *,
    split: bool,
    unconfirmed: bool,
    yes: bool,
) -> None:
    _finish_confirming(study, yes)
    with opened(study, yes=yes) as session:
        site = session.site
        if branch is not None:
            commits.require_new_branch(site.repo, f"{branch}-1" if split else branch)
        require_finished(site, site.folder.open().state)
        family = latest_family(site)
        keeps = family.choose(only)
        if run := reconfirm.run_to_promote(session, family, keeps, unconfirmed=unconfirmed):
            session.attach(site.folder.open(run.id))
        elif approval:
            raise InputError(
                f"{reconfirm.why_again(session, family, keeps)}, so no result exists that {approval} could approve. "
                "Run `keepgain promote` without it, answer no to the last question, and approve the new result."
            )
        else:
            carried = _replay(session, family, keeps, only, in_checkout=branch is None)
            if unconfirmed:
                reconfirm.record_unconfirmed(session, family, carried)
            else:
                _confirm(session, reconfirm.plan_confirmation(session, family, carried), yes)
        check = partial(examine, session, unconfirmed=unconfirmed, in_checkout=branch is None)
        promotion = check()
        _show(session)
        if branch is not None:
            _leave_branches(promotion, branch, split)
            return
        written = read_object(approval) if approval else {}
        if approval:
            promotion.check_approval(written)
        else:
            require_yes(f"Promote run {session.state.id}?", yes)
            if check() != promotion:  # the question may have stood for hours
                raise InputError("Your files changed while the question stood. Run `keepgain promote` again.")
        promotion.approve(written, partial(commit_message, session.state))
        _say_promoted(promotion)
        _say_what_is_left(session)


def _finish_confirming(study: Path | None, yes: bool) -> None:
    """Go on with the confirmation of an earlier `promote`, if that was cut short."""
    folder = find_place(study).state
    state = folder.open().state
    if state.carried.confirms_only and (not state.outcome or folder.pending.exists()):
        with opened(study, yes=yes) as session, showing(session):
            print(f"Going on with the confirmation of run {state.id}.")
            opening.reopen(session)
            driver.drive(session)


def _replay(session: Session, family: Family, keeps: list[Keep], only: list[str], *, in_checkout: bool) -> Carried:
    site = session.site
    carried = reconfirm.replay_on_head(session, family, keeps, only)
    baseline, best = carried.keeps[0].parent, carried.keeps[-1].commit
    print(one_line(f"{reconfirm.why_again(session, family, keeps)}."))
    print(f"Replayed on {'your files' if site.repo.own else baseline[:7]}:")
    left_out = {each.keep.key: f"left out: {each.reason}" for each in carried.left_out}
    names = family.names(keeps)
    width = max(4, *map(len, names))
    for keep, name in zip(keeps, names, strict=True):
        fate = f"  ({left_out[keep.key]})" if keep.key in left_out else ""
        print(f"{name:>{width}}  {one_line(keep.hypothesis + fate)}")
    if in_checkout:  # before anything is spent
        head = current_version(site.repo, site.study, site.scope)
        refuse_if_in_the_way(site.repo, site.repo.changes(baseline, best), head, best)
    return carried


def _confirm(session: Session, plan: Plan, yes: bool) -> None:
    """Show what the confirmation takes, ask if that is money or cases, and carry it out."""
    terms, table_of_study, budget = plan.survey.terms, session.site.study.measure, session.site.study.budget
    rows = [row for row in plan.rows if row[0] in _ROWS_OF_THE_PLAN]
    if plan.carried and (failures := plan.carried.failures):
        rows = [row for row in rows if row[0] != "Confirmation"]  # it speaks of early looks
        rows.append(("Bar", f"raised, and with no early end, after {plural(failures, 'failed confirmation')}"))
    if terms.confirm_seconds:
        rows.append(("Expected time", f"about {rough_duration(terms.confirm_seconds)}"))
    if terms.confirm_calls:
        price = f", for at most {dollars(terms.confirm_usd)}" if terms.confirm_usd else ""
        rows.append(("Calls", f"{terms.confirm_calls:,} planned{price}"))
    elif usd := table_of_study.command_usd():
        rows.append(("Calls", f"each measurement costs {dollars(usd)}"))
    if spends := bool(terms.confirm_calls or table_of_study.command_usd()):
        ceilings = [plural(budget.calls, "call")] if budget.calls is not None else []
        ceilings += [dollars(budget.usd)] if budget.usd is not None else []
        rows.append(("Ceilings", f"{' and '.join(ceilings) or 'none'}, for this confirmation alone"))
    print(f"\nConfirming again, with no new search\n{table(rows)}\n")
    if spends or not session.measure.timed:  # held-out cases can be used only once
        require_yes("Confirm these keeps?", yes)
    with showing(session):
        opening.start(session, plan)
        driver.drive(session)
    if session.state.outcome and session.state.outcome.verdict != "confirmed":
        print(one_line(words.headline(session.state)))


def _show(session: Session) -> None:
    state = session.state
    print(printable(session.site.repo.diff(state.baseline, state.best)))
    if suite := members.render(state):
        print(f"{suite}\n")
    print("\n".join(map(one_line, [words.headline(state), words.explanation(state), *words.cautions(state)])))


def _say_promoted(promotion: RunPromotion) -> None:
    repo, state = promotion.session.site.repo, promotion.session.state
    where = "your folder"
    if not repo.own:
        made = int(repo.text("rev-list", "--count", f"{promotion.head}..HEAD"))
        where = f"your checkout in {plural(made, 'commit')}" if made else "your checkout"
    measured = ", as measured" if state.plan else ""
    commit = state.best if repo.own else repo.text("rev-parse", "HEAD")
    print(f"Promoted {plural(len(promotion.changes), 'file')} to {where}{measured} ({commit[:7]}).")


def _say_what_is_left(session: Session) -> None:
    """After `--only`: the next plain run would put the other keeps out of reach."""
    family, option = Family.of(session.site.folder), study_option(session.site.place)
    left_out = {each.keep.key for each in session.state.left_out}
    if rest := [keep for keep in family.remaining() if keep.key not in left_out]:
        print(
            f"Not promoted: {', '.join(family.names(rest))}. Add them with `keepgain promote{option}`, or search on "
            f"from them with `keepgain run --from-best{option}`. Any other new run leaves them behind."
        )


def _leave_branches(promotion: RunPromotion, name: str, split: bool) -> None:
    session, head = promotion.session, promotion.head
    site, state = session.site, session.state
    if not promotion.to_write:
        raise InputError(f"Your last commit has all that run {state.id} kept, so a branch would be empty.")
    site.adopt(state.baseline)
    groups = [state.keeps_in_best]
    if split:
        print("Testing which keeps work without the others...", file=sys.stderr)
        groups = commits.independent_groups(site, state, state.baseline)
    names = [f"{name}-{index}" for index in range(1, len(groups) + 1)] if split else [name]
    tips, bodies, own = {}, {}, dict.fromkeys(names, "")
    for branch, group in zip(names, groups, strict=True):
        tree = promotion.tree()
        if len(groups) > 1:
            tip = replay(site, group, head).tip
            tree, own[branch] = site.repo.tree(tip), _own_result(session, branch, head, tip)
        message = partial(commit_message, state, group=group, alone=own[branch])
        tips[branch] = commits.make_commits(site, group, head, tree, message)
        bodies[branch] = site.folder.log(state.id, 0).with_name("pull-requests") / f"{branch}.md"
        body = pull_request(View.of(site.place, state), site.repo, Part(group, head, tips[branch], branch, own[branch]))
        write_bytes(bodies[branch], body.encode(errors="replace"))
    commits.create_branches(site.repo, tips)
    session.ledger.note("branch", branches=tips)
    print("\nYour checkout is unchanged.")
    for branch, group in zip(names, groups, strict=True):
        kept = [keep.name(state.search_id) for keep in group]
        holds = f"Branch {branch} has experiment{'s' if len(kept) > 1 else ''} {', '.join(kept)}."
        print(one_line(" ".join(filter(None, [holds, own[branch], "Push it, and then:"]))))
        print(f"  gh pr create --head {shlex.quote(branch)} --body-file {shlex.quote(str(bodies[branch]))}")
    if len(groups) > 1 and not all(own.values()):
        print(
            "The result above is of all these branches together. To confirm one alone: "
            f"keepgain promote{study_option(site.place)} --only <its experiments> --branch <name>"
        )


def _own_result(session: Session, branch: str, head: str, tip: str) -> str:
    """What a branch gains without the others, as a sentence. Empty if that is not measured."""
    from keepgain.compare import alone

    if not alone.can_measure_alone(session):
        return ""
    print(f"Measuring {branch} alone...", file=sys.stderr)
    try:
        return alone.in_words(alone.measure_alone(session, head, tip))
    except KeepgainError as error:
        print(printable(f"Warning: {branch} could not be measured alone. {error}"), file=sys.stderr)
        return ""
