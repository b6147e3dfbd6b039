"""The report in Chromium, on a desktop and on a phone."""

import os
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest
from support.reported import HOSTILE, PROMPT, long_input, opened, rewriting, watching
from support.server import Server
from support.tickets import Job, classify, tickets

import keepgain
from keepgain.report.page import page
from keepgain.report.view import View
from keepgain.store.ledger import Ledger, read_events
from keepgain.store.records import Decision, Experiment, ExperimentRole
from keepgain.store.state import RunState

pytestmark = pytest.mark.slow
screens = pytest.mark.parametrize("screen", [(1200, "light"), (360, "dark")], ids=["desktop", "phone"])
MARKDOWN = Path(__file__).parents[2] / "examples/markdown/ledger.jsonl"
GATED = {
    "keepgain.toml": """
        editable = ["cost.txt"]
        [measure]
        command = "seq 80; echo METRIC cost=$(head -1 cost.txt)"
        metric = "cost"
        direction = "lower"
        min_gain = "1%"
        [proposer]
        kind = "command"
        command = "sh propose.sh"
        [budget]
        experiments = 12
        [sandbox]
        mode = "off"
        """,
    "cost.txt": "1000\n",
    # Each experiment gains, and adds lines to the diff above the list. The 7th and the 11th wait for a file.
    "propose.sh": """
        n=$KEEPGAIN_EXPERIMENT
        case $n in 7|11) for _ in $(seq 1200); do [ -e GATES/$n ] && break; sleep 0.1; done;; esac
        (echo $((1000 - 50 * n)); seq $n; seq $n | sed "s/^/step /") > cost.txt
        echo "idea number $n"
        """,
}

STEERED = {
    "keepgain.toml": GATED["keepgain.toml"]
    .replace('"cost.txt"', '"*.part"')
    .replace("seq 80; echo METRIC cost=$(head -1 cost.txt)", "sh bench.sh")
    .replace('"1%"', '"5%"')
    .replace("= 12", "= 5"),
    "bench.sh": "cat *.part | awk '{ sum += $1 } END { print \"METRIC cost=\" sum }'",
    **{f"{n}.part": "200\n" for n in range(1, 6)},
    # The second and third gain 3% each.
    "propose.sh": """
        n=$KEEPGAIN_EXPERIMENT
        case $n in 2|3) echo 173;; *) echo 100;; esac > $n.part
        echo "shrink part $n"
        """,
}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        program = None
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs playwright, and Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens an address, a page or a project's report. In the end, no page may have erred or grown too wide."""
    tabs, faults = [], []

    def visit(what, screen=(1200, "light"), **options):
        address = what
        if not (isinstance(what, str) and what.startswith("http")):
            path = tmp_path / f"{len(tabs)}.html"
            path.write_text(what if isinstance(what, str) else page(*opened(what)), "utf-8")
            address = path.as_uri()
        tab = browser.new_page(viewport={"width": screen[0], "height": 740}, color_scheme=screen[1], **options)
        tab.set_default_timeout(90_000)
        tab.on("pageerror", faults.append)
        tab.on("dialog", faults.append)
        tab.on("console", lambda message: "ERR_CONNECTION" in message.text or faults.append(message.text))
        tab.on("request", lambda request: request.url == address or faults.append(request.url))
        tab.goto(address)
        tabs.append(tab)
        return tab

    yield visit
    for tab in tabs:
        tab.evaluate("document.querySelectorAll('details').forEach(row => row.open = true)")
        assert tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"]
        assert tab.evaluate("window.owned") is None
        assert tab.locator("img").count() == 0
        tab.close()
    assert not faults


def fits(locator):
    """Whether all of it can be read without scrolling it, sideways or down."""
    return locator.evaluate("it => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight")


def open_case(tab, selector):
    case = tab.locator(selector).first
    case.locator("> summary").click()
    return case


@screens
@pytest.mark.parametrize("which", ["ran", "ran_cases"])
def test_the_page_follows_the_screen_and_leads_from_a_dot_to_its_diff(which, screen, request, visit):
    project = request.getfixturevalue(which)
    tab = visit(project.run("report", "-o", "-").stdout, screen)
    red = int(re.search(r"\d+", tab.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 50) == (screen[1] == "dark")
    assert tab.locator(".next").bounding_box()["y"] < 740
    tab.get_by_text(re.compile(r"^kept \d")).click()
    assert tab.locator(".row:visible").count() == tab.locator(".row.keep").count() < tab.locator(".row").count()
    tab.locator(".chart:visible a[href='#e2'] circle").click()
    assert tab.locator("#e2 .diff").is_visible()
    assert all(fits(line) for line in tab.locator(".row:visible > summary").all())


@screens
def test_back_returns_to_the_chart(ran, screen, visit):
    tab = visit(ran, screen)
    dot = tab.locator(".chart:visible a[href='#e5'] circle")
    dot.scroll_into_view_if_needed()
    place = tab.evaluate("scrollY")
    dot.click()
    tab.wait_for_function(f"() => scrollY > {place} + 300")
    assert 30 < tab.locator("#e5").bounding_box()["y"] < 700
    tab.go_back()
    tab.wait_for_function(f"() => scrollY == {place}", timeout=10_000)


@screens
def test_the_whole_prompt_is_shown_before_and_after_with_the_changed_words_marked(ran_rubric, screen, visit):
    tab = visit(ran_rubric, screen)
    before, after = tab.locator(".prompt .before"), tab.locator(".prompt .after")
    assert before.text_content() == PROMPT
    assert after.text_content() == PROMPT.replace("curtly", "warmly, name the order and thank them")
    assert before.locator("del").all_text_contents() == ["curtly"]
    assert after.locator("ins").all_text_contents() == ["warmly, name the order and thank them"]
    tab.locator("#e2 > summary").click()
    assert tab.locator("#e2 .diff ins").all_text_contents() == ["warmly, name the order and thank them"]
    assert fits(before) and fits(after)
    assert tab.locator("#e2 .diff").evaluate("it => it.scrollWidth <= it.clientWidth")


@screens
def test_a_case_opens_to_its_whole_input_answers_and_checks(ran_rubric, screen, visit):
    case = open_case(visit(ran_rubric, screen), "#moved .case:has(.tag.fixed)")
    number = int(case.locator("summary code").inner_text().removeprefix("T-"))
    assert case.locator(".input").text_content() == long_input(number)
    old, new = case.locator(".answer").all()
    assert all(text.count("sorry") == 30 and HOSTILE in text for text in (old.inner_text(), new.inner_text()))
    assert old.locator("del").all_text_contents() == ["something"]
    assert long_input(number).split()[-2] in new.locator("ins").first.inner_text()
    assert fits(case.locator(".input")) and fits(old) and fits(new)
    checks = [" ".join(text.split()) for text in case.locator(".checks").first.locator("li").all_inner_texts()]
    assert "fails It names the order. no order is named" in checks
    assert "passes It promises no refund. must-have nothing is promised" in checks


def test_a_case_that_improves_and_still_fails_is_better_and_is_listed_by_its_id(ran_rubric, visit):
    tab, cases = visit(ran_rubric), opened(ran_rubric)[0].state.setup["cases"]
    held_out = {case for case in cases if cases[case]["split"] == "heldout"}
    failing = {case for case in cases if int(case.removeprefix("T-")) % 2 == 0}

    def ids(selector):
        return set(tab.locator(f"{selector} > summary code").all_text_contents())

    assert ids("#moved .case:has(.tag.better)") == held_out & failing
    assert ids("#moved .case:has(.tag.fixed)") == held_out - failing
    assert ids("#failing .case") == failing
    assert f"fails {len(held_out & failing)} of 12 held-out cases" in tab.locator("#failing").inner_text()
    assert "score 0.067 → 0.47" in tab.locator("#moved .case:has(.tag.better)").first.text_content()
    row = tab.locator("#checks tr", has_text="It names the order").inner_text().split()
    assert row[-3:] == ["0%", "100%", "+100"]


@screens
def test_labels_get_a_table(ran_cases, screen, visit):
    tab = visit(ran_cases, screen)
    rows = [row.split() for row in tab.locator("#labels tr").all_inner_texts()[1:]]
    assert {row[0]: row[2:] for row in rows} == {"billing": ["0%", "100%", "+100"], "bug": ["100%", "100%"]}
    assert fits(tab.locator("#labels .scroll"))


@screens
def test_a_programs_case_has_its_trace_and_the_graders_feedback(ran_program, screen, visit):
    tab = visit(ran_program, screen)
    case = open_case(tab, "#failing .case:has(.trace)")
    assert re.search(r"call 1:.*Find the number.*call 2:.*reply: bug", case.locator(".trace").last.inner_text(), re.S)
    assert case.locator(".feedback").last.inner_text() == f"Grader: not delivery {HOSTILE}"


@screens
def test_a_dot_is_above_the_line_only_if_it_gained_whatever_its_score(ran, screen, visit):
    view, repo = opened(ran)
    loser, hair = view.state.experiment(2), view.state.experiment(5)
    loser.decision = replace(loser.decision, score=1.0)  # as on a machine that has sped up
    hair.decision = replace(hair.decision, score=500.0)
    tab = visit(page(view, repo), screen)
    top = {n: tab.locator(f".chart:visible a[href='#e{n}'] circle").get_attribute("cy") for n in (1, 2, 5, 6)}
    assert sorted(top, key=lambda n: float(top[n])) == [6, 5, 1, 2]
    assert "+60%" in tab.locator(".chart:visible").text_content()


def test_no_stored_reason_contradicts_its_interval(ran, visit):
    view, repo = opened(ran)
    state = RunState()
    for event, _ in read_events(MARKDOWN):
        state.apply(event)
    assert state.experiment(24).decision.reason.startswith("not shown to be better")
    tab = visit(page(View.of(view.place, state), repo))
    assert tab.locator("#e24 .interval").inner_text() == "+0.62% to +4.28%"
    assert tab.locator("#e24 .reason").text_content().startswith("Probably better, but short of the evidence")
    for row in tab.locator(".row", has_text="Not shown to be better").all():
        assert row.locator(".interval").inner_text().startswith("-")
    assert tab.locator("#e18 .reason").text_content() == "Not shown to be better: 1.69% better in 30 pairs."


@screens
def test_the_header_says_that_a_run_is_held_and_why(ran, screen, visit):
    ran.run("hold", "-m", f"6 is a cheat {HOSTILE}")
    tab = visit(ran, screen)
    assert tab.locator("#standing").inner_text() == "held"
    assert f"6 is a cheat {HOSTILE}" in tab.locator("header #held").inner_text()
    assert tab.locator("#held").bounding_box()["y"] < 500


def test_the_header_says_that_every_experiment_crashed(project, visit):
    study = GATED["keepgain.toml"].replace("seq 80;", "grep -q 1000 cost.txt || exit 3;").replace("= 12", "= 3")
    project.write(GATED | {"keepgain.toml": study}).commit().run("run", "--yes", status=None)
    tab = visit(project, (360, "light"))
    why = tab.locator("header #why")
    assert re.match(r"All 3 experiments crashed\.\s+Experiment 1 and 2 more .*status 3", why.inner_text())
    why.locator("a").click()
    assert tab.locator("#e1 .diff").is_visible()


def test_the_header_says_that_a_large_gain_broke_a_must_have(ran_blocked, visit):
    tab = visit(ran_blocked, (360, "light"))
    why = tab.locator("header #why")
    assert re.match(r"Experiment 1 gained \+\d\d\S* points, and was not kept", why.inner_text())
    assert re.search(r"must-have \('It promises no refund.'\) in \d+ cases\.$", why.inner_text())
    why.locator("a").click()
    assert tab.locator("#e1 .case .tag.crash").first.inner_text() == "breaks a must-have"


def test_near_misses_drops_and_a_confirmation_on_a_moved_main_are_shown(project, visit):
    project.write(STEERED).commit().run("run", "--yes")
    search = project.status()["run"]
    project.run("drop", "1", "-m", f"it skips work {HOSTILE}", "--yes")
    tab = visit(project, (360, "light"))
    assert tab.locator("#e2 > summary .tag.near").inner_text() == "near miss"
    assert tab.locator("#k1 .tag.crash").inner_text() == "dropped"
    assert tab.locator(".chart:visible .ring").get_attribute("href") == "#e1"
    tab.locator("#k1").click()
    assert f"Dropped by the owner: it skips work {HOSTILE}" in tab.locator("#e1").inner_text()
    combination = tab.locator(".row.keep:has(.links)")
    assert combination.locator(".links a").all_text_contents() == ["experiment 2", "experiment 3"]

    project.write({"README.md": "News.\n"}).commit().run("promote", "--yes")
    tab = visit(project, (360, "light"))
    assert f"of run {search}, replayed on" in tab.locator("#origin").inner_text()
    assert tab.locator("#standing").inner_text() == "promoted"
    assert tab.locator("#progress, #experiments").count() == 0
    assert "part 1" not in tab.locator("#keeps").inner_text() and "part 2" in tab.locator("#keeps").inner_text()
    assert "dropped experiment 1" in tab.locator("#history").inner_text()


def test_a_keep_says_how_sure_it_is_and_whether_a_second_look_took_it_back(ran, visit):
    view, repo = opened(ran)
    state, doubtful = view.state, view.state.experiment(1)
    doubtful.decision.detail["probability"] = 0.7
    state.experiment(6).decision.detail["probability"] = 0.97
    look = Experiment(7, state.best, "ablation", "", {}, "second look", "0" * 40, decided="9999")
    look.role, look.data = ExperimentRole.ABLATION, {"without": 1, "second_look": True}
    look.decision = Decision("keep", "the keep does not hold", 40.0, 0.0, -0.01, 0.01)
    look.decision.detail["held"] = 0.4
    state.experiments.append(look)
    state.kept.append(look)
    tab = visit(page(view, repo))
    assert tab.locator("#k1 .what .tag").all_inner_texts() == ["40% sure", "taken back"]
    assert tab.locator("#k6 .what .tag").all_inner_texts() == ["97% sure"]
    assert tab.locator("#keeps .line").evaluate_all("lines => lines.map(line => line.id)") == ["k6", "k1"]
    assert tab.locator("#e7 > summary .what .tag").inner_text() == "takes 1 back"
    assert tab.locator("#e1 .links").text_content().strip() == "Taken back by experiment 7."


def test_a_batch_is_a_band_in_the_chart_and_its_losers_lead_to_its_winner(project, visit):
    with Server(classify) as server:
        job = Job(project, server).study(tickets(90), "development = 12\nvalidation = 60\nheldout = 18\nbatch = 3")
        keepgain.run(project.root, proposer=rewriting("Be kind.", "RULE billing RULE delivery", "Use RULE billing"))
    siblings = job.state.batches[3].members
    assert 2 in siblings
    tab = visit(project, (360, "dark"))
    band = tab.locator(".chart:visible .batch").bounding_box()
    for n in siblings:
        assert 0 < tab.locator(f".chart:visible a[href='#e{n}'] circle").bounding_box()["x"] - band["x"] < band["width"]
    tab.locator("#e3 > summary").click()
    assert f"in a batch of {len(siblings)}" in tab.locator("#e3").inner_text()
    tab.locator("#e3 .links a").click()
    assert tab.locator("#e2.keep .diff").is_visible()


@pytest.mark.parametrize("scripts", [True, False])
def test_a_long_run_opens_its_experiments_with_or_without_scripts(ran, visit, scripts):
    view, repo = opened(ran)
    view.state.experiments += view.state.experiments[-2:-1] * 100
    tab = visit(page(view, repo), java_script_enabled=scripts)
    assert tab.locator("#e2 .diff").count() == (not scripts)
    tab.locator("#e2 > summary").click()
    assert ran.hostile in tab.locator("#e2 .diff").inner_text()


def test_a_watched_page_shows_a_hold_and_says_when_its_server_is_gone(ran, visit):
    with watching(ran) as url:
        tab = visit(url)
        tab.locator("#e2 > summary").click()
        Ledger(ran.ledger).note("hold", reason="second thoughts")
        tab.locator("#held", has_text="second thoughts").wait_for()
        assert tab.locator("#e2 .diff").is_visible()
    tab.get_by_text("not updating").wait_for()


def test_a_live_page_counts_the_run_down_and_keeps_the_readers_place(project, tmp_path, visit):
    project.write(GATED | {"propose.sh": GATED["propose.sh"].replace("GATES", str(tmp_path))}).commit()
    run = project.spawn("run", "--yes")
    try:
        while not list(project.root.glob(".keepgain/default/logs/*/6.log")):
            assert run.poll() is None
            time.sleep(0.1)
        with watching(project) as url:
            tabs = [visit(url), visit(url, (360, "dark"))]
            for tab in tabs:
                tab.locator("h1", has_text="6 of 12").wait_for()
                assert tab.title().startswith("6 of 12")
                assert tab.locator("#best dd").inner_text() == "+30%, from 6 keeps"
                assert re.match(r"about \d", tab.locator("#left dd").inner_text())
            tabs[1].add_style_tag(content="* { overflow-anchor: none }")  # as in a browser that keeps no place itself
            places = list(map(settle_down_to_read, tabs))
            for gate, headline in (("7", "10 of 12"), ("11", "Confirmed gain: +60%")):
                (tmp_path / gate).touch()
                for tab, place in zip(tabs, places, strict=True):
                    tab.locator("h1", has_text=headline).wait_for()
                    assert place_of(tab) == place | {"top": pytest.approx(place["top"], abs=2)}
            fresh = visit(url)
            assert tabs[0].locator("main").text_content() == fresh.locator("main").text_content()
    finally:
        for gate in ("7", "11"):
            (tmp_path / gate).touch()
        run.wait(120)


def settle_down_to_read(tab):
    tab.get_by_text(re.compile(r"^kept \d")).click()
    tab.locator("#e3 > summary").click()
    tab.locator("#e3 summary", has_text="Values").click()
    tab.locator("#e3 .its-log pre").evaluate("log => { log.scrollTop = 200; log.focus(); }")
    tab.locator("#e3 .reason").evaluate("reason => getSelection().selectAllChildren(reason)")
    tab.locator("#e3").evaluate("row => scrollBy(0, row.getBoundingClientRect().top + 30)")
    place = place_of(tab)
    assert place["inner"] == 200 and "better" in place["selected"] and place["filter"] == "only-keep"
    return place


def place_of(tab):
    return tab.evaluate("""({
        top: document.querySelector("#e3 .reason").getBoundingClientRect().top,
        inner: document.querySelector("#e3 .its-log pre").scrollTop,
        open: [...document.querySelectorAll("details[open]")].map(each => each.id),
        filter: document.querySelector(":checked").id,
        selected: getSelection().toString(),
    })""")
