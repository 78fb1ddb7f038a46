"""The page in headless Chromium. Any message on its console fails the test."""

import re
from pathlib import Path

import pytest

from harness import report
from viewers import (HOLD, HOT, HOT_ROUNDS, WAIT, busy_recording, chromium, deadlock_recording,
                     export, export_file, hostile_recording, hostile_shown, plain_recording,
                     span_recording)

ENTER, ESCAPE, DOWN = "\ue007", "\ue00c", "\ue015"


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, *arguments):
        self.browser.get(Path(export_file("html", *arguments)).as_uri())

    def find(self, selector, text=""):
        """The first element with that text, scrolled clear of the header."""
        element = self.browser.execute_script("""
            const found = [...document.querySelectorAll(arguments[0])]
                .find((element) => element.textContent.includes(arguments[1]));
            found?.scrollIntoView({ block: "center" });
            return found;""", selector, text)
        assert element, (selector, text)
        return element

    def texts(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)",
            selector)

    def press(self, keys):
        self.browser.switch_to.active_element.send_keys(keys)

    def picture(self, canvas):
        return self.browser.execute_script("return arguments[0].toDataURL()", self.find(canvas))

    def lock_rows(self):
        return self.texts("#lock-table tr.opens .lock")


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    yield Page(browser)
    assert browser.get_log("browser") == []


def test_the_page_needs_no_other_file():
    text = export("html", plain_recording()).decode()
    assert not re.search(r"""(src|href)=["']?[^#"']|url\(|@import""", text)


def test_the_answer_comes_first(page):
    page.open(plain_recording())
    assert page.texts("main > section:not([hidden]) h2")[:2] == ["Findings", "Locks"]
    verdict, total, worst, cause = page.texts(".tile > b")
    assert (verdict, worst, cause) == ("1 error", HOT[:21] + "…", HOLD[:21] + "…")
    number, unit = total.split()
    total_ns = sum(lock["wait_ns"] for lock in report(plain_recording())["locks"])
    assert float(number) * {"ms": 1e6, "s": 1e9}[unit] == pytest.approx(total_ns, rel=0.05)
    assert "possible deadlock" in page.find(".finding.error > summary").text

    assert "main" not in page.find(".finding").text
    page.find(".finding .stack", "main").find_element("tag name", "summary").click()
    assert "main exports.c:" in page.find(".finding").text


def test_a_deadlock_shows_who_is_stuck(page):
    page.open(deadlock_recording())
    assert "deadlock: busy_lock" in page.find(".finding").text
    _, _, lock, waits_at, owner, _, _ = page.texts("#stuck td")
    assert (lock, waits_at.split()[0], owner.split()[0]) == ("busy_lock", "take_both", "holder")


def test_a_trace_without_times_has_its_findings(page, tmp_path):
    trace = tmp_path / "locks.1"
    trace.write_text("".join(f"7f01,3,{kind},0x{kind}0,0x1,0x2,0x3,0x4,0x5\n" for kind in (3, 1)))
    page.open(trace)
    assert "DomainLock → LoaderLock" in page.find(".finding").text
    assert len(page.texts(".edge.error")) == 1 and page.texts("#timeline .empty")


def test_the_lock_table_sorts_filters_and_opens(page):
    page.open(plain_recording())
    assert page.lock_rows()[:2] == [HOT, "mild_lock"]
    assert HOLD in page.find(".lock-detail").text and "asleep" in page.find(".lock-detail").text
    assert len(page.texts("#lock-table tr.opens:first-child .histogram")) == 2

    page.find("#lock-table th button", "Lock").click()
    names = page.lock_rows()
    assert names == sorted(names) and "chain" in names
    page.press(ENTER)
    assert page.lock_rows() == names[::-1]

    page.find("#lock-search").send_keys("MILD")
    assert page.lock_rows() == ["mild_lock"] and not page.texts(".lock-detail")
    page.find("#lock-table tr.opens button").send_keys(ENTER)
    assert "1 wait: median" in page.find(".lock-detail").text


@pytest.mark.parametrize("side, function", [("waiter", WAIT), ("holder", HOLD)])
def test_flame_graphs_zoom(page, side, function):
    page.open(plain_recording())
    frames = f"#{side}-flame button"
    whole = page.find(frames).size["width"]
    page.find(frames, HOT).click()
    assert page.find(frames, HOT).size["width"] == whole
    page.press(DOWN)
    page.press(ENTER)
    assert len(page.texts(f"{frames}.above")) == 2
    page.press(ESCAPE)
    assert not page.texts(f"{frames}.above") and page.find(frames, HOT).size["width"] < whole

    page.find("#flame-search").send_keys("_at_a_place")
    assert function in page.texts(f"{frames}.match")


def test_the_timeline_links_a_waiter_to_its_holder(page):
    page.open(plain_recording())
    details = []
    for _ in range(HOT_ROUNDS + 1):
        details.append(page.find("#interval-detail").text)
        page.find("#threads").send_keys("n")
    for detail in details:
        assert re.match(rf"waiter \d+ waited for .*{WAIT}.*behind holder .*{HOLD}", detail, re.S)
    assert sum(HOT in detail for detail in details) == HOT_ROUNDS


def test_the_timeline_zooms_and_picks(page):
    from selenium.webdriver import ActionChains

    page.open(plain_recording(), "--lock", "hot*")
    page.find("#zoom-all").click()
    whole = page.picture("#threads")
    page.find("#zoom-in").click()
    assert page.picture("#threads") != whole
    page.press("0")
    assert page.picture("#threads") == whole

    def click_on_the_first_row(x):
        canvas = page.find("#threads")
        ActionChains(page.browser, duration=0).move_to_element_with_offset(
            canvas, x, 10 - canvas.size["height"] // 2).click().perform()
        return page.texts("#interval-detail")[0]

    assert any(re.match(rf"holder \d+ held {HOT}", click_on_the_first_row(x))
               for x in range(600, -400, -40))


def test_spans_have_a_table(page):
    page.open(span_recording())
    function, calls, *_, lock = page.texts("#spans td")
    assert (function, calls, lock) == (WAIT, str(HOT_ROUNDS + 1), HOT)


def test_the_order_graph_marks_the_cycle(page):
    page.open(plain_recording())
    assert sorted(page.texts(".node.error")) == ["left_lock", "right_lock"]
    assert (len(page.texts(".edge")), len(page.texts(".edge.error"))) == (3, 2)
    page.find(".edge.error").send_keys(ENTER)
    assert "take_both" in page.find("#edge-detail").text
    page.find("#cycles-only").click()
    assert len(page.texts(".edge")) == 2


def test_the_graphs_narrow_to_one_lock(page):
    page.open(plain_recording())
    page.find("#focus option", "mild_lock").click()
    assert [text.split(":")[0] for text in page.texts("#waiter-flame .group")] == [
        "all waiting", "mild_lock"]
    assert "mild_lock" in page.find("#interval-detail").text and not page.texts(".edge")
    page.find("#focus option", "All locks").click()
    page.find(".node", "chain").click()
    assert page.texts(".node") == ["chain"] and page.texts("#focus :checked") == ["chain"]


def test_the_theme_changes(page):
    page.open(plain_recording())
    before = page.find("body").value_of_css_property("background-color"), page.picture("#threads")
    page.find("#theme").click()
    assert page.find("body").value_of_css_property("background-color") != before[0]
    assert page.picture("#threads") != before[1]


def test_filters_apply(page):
    page.open(plain_recording(), "--top", "1")
    assert page.lock_rows() == [HOT] and "Only the top 1 lock" in page.find("#coverage").text
    page.find("#threads").send_keys("n" * 2 * HOT_ROUNDS)
    assert HOT in page.find("#interval-detail").text

    page.open(plain_recording(), "--lock", "no-such-lock")
    assert len(page.texts(".empty")) == 6 and "no-such-lock" in page.find("#coverage").text


def test_merged_recordings_have_their_own_rows(page):
    page.open(plain_recording(), plain_recording())
    assert "2 recordings" in page.find("h1").text
    assert "#1 waiter" in page.find("#interval-detail").text
    page.find("#shorter-wait").click()
    assert "#2 waiter" in page.find("#interval-detail").text


def test_the_page_says_what_it_left_out(page):
    page.open(busy_recording())
    assert re.search(r"Only the longest are drawn: 30,000 of [\d,]+ holds",
                     page.find("#timeline-note").text)
    assert "waited for" in page.find("#interval-detail").text


def test_hostile_names_stay_text(page):
    page.open(hostile_recording())
    assert len(page.texts("script:not([id])")) == 1 and not page.texts("u")
    assert page.lock_rows()[0] == hostile_shown(HOT)
    assert hostile_shown(WAIT) in page.texts("#waiter-flame button")
    assert page.texts("#interval-detail b") == ["\\x1b[31m\\xff\\x0a',;\\&lt;", "</script><u>,;\""]
