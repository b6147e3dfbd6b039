import re
from collections import Counter
from html.parser import HTMLParser
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener
from xml.etree import ElementTree

import pytest
from support.reported import opened, watching

from keepgain.report.chart import standalone
from keepgain.report.page import page
from keepgain.report.pull_request import pull_request
from keepgain.report.view import View
from keepgain.store.ledger import Ledger, read_events
from keepgain.store.records import Decision, Experiment
from keepgain.store.state import RunState


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.links = Counter(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_one_offline_file_in_which_text_stays_text(ran):
    Ledger(ran.ledger).note("hold", reason="after the release")
    report = Parsed(ran.read(ran.run("report").stdout.strip()))
    assert ran.git("status", "--porcelain") == ""
    assert all(link.startswith(("#", "data:")) for link in report.links)
    assert (report.tags["img"], report.tags["script"]) == (0, 1)
    assert report.text.count(ran.hostile) >= 3  # as a hypothesis, in a diff and in a log
    for part in ("Confirmed gain: +60%", "keepgain promote", "-100\n+40", "no sandbox", "after the release"):
        assert part in report.text


def test_cases_get_a_heat_map_a_confusion_matrix_and_both_answers(ran_cases):
    html = page(*opened(ran_cases))
    assert all(f'id="{part}"' in html for part in ("heat", "confusion", "moved"))
    assert re.search(r"&lt;i&gt;invoice.*bug → billing", html)
    assert re.search(r"On the held-out cases: [1-9]\d* fixed, 0 broken", html)
    calls = len(list(ran_cases.state.glob("calls/*/*attempt*")))
    assert f'<td>target</td><td class="n">{calls}</td>' in html
    assert "Confusion matrix" in ran_cases.printed
    assert f"{calls} calls for $0.0" in ran_cases.printed


def test_uncertain_calls_are_listed(ran_cases):
    for part in ("response", "success"):
        min(ran_cases.state.glob(f"calls/*/*{part}*")).unlink()
    text = Parsed(page(*opened(ran_cases))).text
    assert "(1 with an unknown outcome)" in text
    assert "Calls with an unknown outcome" in text


@pytest.mark.parametrize("which", ["ran", "ran_cases"])
def test_every_moment_of_a_run_can_be_drawn(which, request):
    project = request.getfixturevalue(which)
    view, repo = opened(project)
    state, seen = RunState(), set()
    for event, _ in read_events(project.ledger):
        state.apply(event)
        ElementTree.fromstring(standalone(state))
        if event["event"] not in seen:
            seen.add(event["event"])
            now = View.of(view.place, state)
            for text in (page(now, repo), pull_request(now, repo)):
                assert ("Confirmed gain" in text.partition('id="history"')[0]) == (event["event"] == "outcome")


@pytest.mark.parametrize("scores", [[0, 0], [-5, -7, 3], [1e-12, 9e-13], [1e300, 1], [1, 1 + 1e-15], [9, 8, 8, 8, 1e9]])
@pytest.mark.parametrize("relative", [True, False])
def test_any_scores_stay_inside_the_chart(scores, relative):
    state = RunState(setup={"score": scores[0], "direction": "lower", "relative": relative})
    for n, score in enumerate(scores[1:], 1):
        decision = Decision("keep" if n == 1 else "discard", "", score, 1.0, -3.0, 2.0)
        state.experiments.append(Experiment(n, "", "", "", {}, "<&>", decision=decision))
    state.kept = state.experiments[:1]
    marks = ElementTree.fromstring(standalone(state)).findall(".//{*}circle")
    assert len(marks) >= 2
    assert all(0 <= float(mark.get("cy")) <= 360 and 0 <= float(mark.get("cx")) <= 900 for mark in marks)


def test_the_chart_alone_and_a_pull_request_body(ran):
    ran.run("report", "--output", "chart.svg")
    labels = [text.text for text in ElementTree.fromstring(ran.read("chart.svg")).findall(".//{*}text")]
    assert {"first gain", "halve it", "confirmation"} <= set(labels)
    body = ran.run("report", "--markdown").stdout
    assert "**Confirmed gain: +60%" in body
    assert "```diff" in body
    assert "\\<img" in body
    assert "@owner" not in body


def test_a_long_run_fits_a_pull_request(ran):
    view, repo = opened(ran)
    for each in view.state.experiments:
        each.hypothesis = "*" * 300
    view.state.experiments *= 200
    view.state.kept *= 200
    assert len(pull_request(view, repo)) < 65_536


def test_watch_serves_the_newest_page_at_its_address_only(ran):
    fetch = build_opener(ProxyHandler({})).open
    with watching(ran) as url:
        version = re.search(r'data-version="(.*?)"', fetch(url).read().decode())[1]
        again = Request(url, headers={"If-None-Match": version})
        for request, status in ((again, 304), (url.rpartition("/")[0], 404)):
            with pytest.raises(HTTPError, match=str(status)):
                fetch(request)
        Ledger(ran.ledger).note("hold", reason="second thoughts")
        assert "second thoughts" in fetch(again).read().decode()
