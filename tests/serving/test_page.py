"""The page, by keyboard, in a real browser on a narrow window."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import whenabouts
from whenabouts import Row, read_rows
from whenabouts.io.location import Location
from whenabouts.labels.writers import write_rows
from whenabouts.runs.data import prepare
from whenabouts.runs.settings import resolve

HOSTILE = "<img src=x onerror=alert(1)> {{ 7*7 }} 猫"
expect.set_options(timeout=30_000)


@pytest.fixture
def visit(browser):
    """Opens a tab, and fails on a script's error, a dialog or a request to another host."""
    context, faults = browser.new_context(viewport={"width": 390, "height": 800}), []

    def open_tab(url):
        page = context.new_page()
        page.on("request", lambda r: r.url.startswith((url[:22], "data:")) or faults.append(r.url))
        for event in ("dialog", "pageerror"):
            page.on(event, lambda what: faults.append(str(what)))
        page.goto(url)
        return page

    yield open_tab
    context.close()
    assert faults == []


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def player(page, value):
    return page.evaluate(f"document.querySelector('video').{value}")


def until(page, condition):
    page.wait_for_function(f"() => {{ const video = document.querySelector('video'); return {condition}; }}")


def test_search_plays_just_the_chosen_moment(trained, data, videos, start, visit):
    query = read_rows(data["data.test"])[0].query
    page = visit(start(run=trained, features=[data["data.features"]], videos=videos))
    page.get_by_label("What to look for").fill(query)
    press(page, "Enter")
    expect(page.locator("#moments li")).to_have_count(10)
    press(page, "+", "+", "+", "+", "ArrowDown")
    moment = whenabouts.search(query, data["data.features"], trained)[1]
    until(page, "video.paused && video.played.length && !video.seeking")
    assert player(page, "currentSrc").endswith(moment.video)
    assert player(page, "currentTime") == pytest.approx(moment.end, abs=0.01)
    assert player(page, "playbackRate") == 4
    expect(page.locator("#moments [aria-current] b")).to_have_text(f"{moment.score:.0%}")
    until(page, "document.querySelector('#moments img').naturalWidth > 0")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("/predict", exact=True)).to_be_visible()


def test_clicks_spans_and_undo_outlast_a_reload_a_second_tab_and_a_lost_server(videos, start, visit, tmp_path):
    write_rows([Row("0", "a", "from the file")], file := tmp_path / "labels.csv")
    page, saved = visit(url := start(videos=videos, labels=file)), ".label.saved"
    until(page, "video.readyState")
    press(page, "ArrowRight", "c", "/")
    page.keyboard.insert_text(HOSTILE)
    press(page, "Enter", "i", "ArrowRight", "Shift+ArrowRight", "o", "ArrowRight", "c")
    expect(page.locator(saved)).to_have_count(3)
    assert page.locator("#sentences .choice span").last.text_content() == HOSTILE
    expect(page.locator("#progress-text")).to_have_text("1 of 26 videos labelled")
    page.reload()
    until(page, "video.readyState")
    press(page, "u")
    expect(page.locator(saved)).to_have_count(2)
    assert [(row.query, row.glance, row.span) for row in read_rows(file)] == [
        ("from the file", 2, None),
        (HOSTILE, None, (2, 4.1)),
    ]

    page.route("**/labels", lambda route: route.abort())
    press(page, "1", "c")
    expect(page.locator("#status")).to_contain_text("1 not saved yet")
    expect(page.locator(".label.unsaved")).to_have_count(1)
    page.close()
    other = visit(url)
    expect(other.locator(saved)).to_have_count(3)
    assert [(row.id, row.glance) for row in read_rows(file)] == [("0", 2), ("1", None), ("0", 0)]
    other.get_by_label("Sentence").fill("from")
    assert other.locator("#earlier option").evaluate_all("all => all.map(each => each.value)") == ["from the file"]
    other.get_by_label("Video", exact=True).select_option("z old")
    expect(other.get_by_role("alert")).to_contain_text("cannot play z old")
    assert other.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("is_suggested", [False, True])
def test_reviewed_spans_reach_the_next_run(is_suggested, trained, data, videos, start, visit, tmp_path):
    file, guesses = tmp_path / "spans.csv", read_rows(trained / "pseudo_labels.jsonl")
    given = {"videos": videos, "labels": file, "pseudo_labels": Location.of(trained / "pseudo_labels.jsonl")}
    if is_suggested:
        asked = {row.id for row in whenabouts.suggest(trained, 3, tmp_path / "next.csv")}
        given["review"], guesses = shutil.copy(tmp_path / "next.csv", file), [row for row in guesses if row.id in asked]
    first, second, third = sorted(guesses, key=lambda row: row.confidence)[:3]
    page = visit(start(**given) + "/#review")
    expect(page.locator("#left")).to_contain_text(f"1 of {len(guesses)}")
    press(page, "+", "+", "+", "a")
    expect(page.locator("#review-query")).to_have_text(second.query)
    until(page, f"video.paused && Math.abs(video.currentTime - {second.end}) < 0.01")
    press(page, "Shift+ArrowLeft", "o", "a", "a", "u")
    expect(page.locator("#status")).to_have_text("Undone")
    expect(page.locator("#review-query")).to_have_text(third.query)
    spans = {row.id: row.span for row in read_rows(file) if row.span}
    assert spans == {
        first.id: first.span,
        second.id: pytest.approx(replace(second, end=second.end - 0.1).span, abs=0.002),
    }
    next_run = prepare(resolve(data | {"labels.exact": 0, "data.spans": str(file)}))
    assert {row.id for row in next_run.train if row.span} == spans.keys()
