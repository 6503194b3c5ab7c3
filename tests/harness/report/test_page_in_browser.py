"""The page as a file, in Chromium."""

import shutil
from itertools import product

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.report.html import html_report
from harness.report.review import review_run
from tests.support.results import result, run_of

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium on PATH")
MAP = {"row_dim": "oh", "column_dim": "ow", "row_size": 9, "column_size": 7, "shares": [[0, 1], [0.5, 0]]}
FAMILIES = ("conv FWD", "deconv FWD", "conv BWD_W")
TYPES = ("f16:f16:f32", "bf16:bf16:f16", "f32:f32:f32")


def night():
    """A few of everything: new failures in every cell, one that is old, one fixed and one not run."""
    cells = list(product(FAMILIES, TYPES, ("xe3", "xe3p")))
    results = [
        result(2 * at + n, "FAILED", family=family, types=types, gpu=gpu, kind=("slm-race", "deadlock")[n])
        for at, (family, types, gpu) in enumerate(cells)
        for n in range(1 + at % 2)
    ]
    diff = [("@", "line 3", "line 3"), ("!", f"store({'x + ' * 60}64)", f"store({'x + ' * 60}32)")]
    results += [
        result(90, "PASSED", "diverged", first_divergence="cse", diff=diff, stages=["start", "cse"]),
        result(91, "FAILED", reason="</script><script>document.title = 'ran'</script>"),
        result(92, "FAILED", mismatch=[{"tensor": "dst", "error_map": [MAP]}]),
        result(93),
    ]
    baseline = run_of(results[-2], result(93, "FAILED"))
    return review_run(run_of(*results, unnamed=1, out_of_time=True), baseline)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser, tmp_path):
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], offline=True)

    def opened(review, address=""):
        (tmp_path / "report.html").write_text(html_report(review))
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri() + address)
        return page

    yield opened
    context.close()


def expect_shown(page, count):
    expect(page.locator("#shown")).to_have_text(str(count))
    expect(page.locator(".failure:not([hidden])")).to_have_count(count)


def test_the_top_says_what_happened_and_text_does_not_run(open_page):
    page = open_page(night())

    words = "29 new failures, 1 still failing, 1 fixed, 1 passed, 1 not run"
    assert (page.inner_text("h1"), page.title()) == (words, f"gpujit: {words}")
    assert "is red" in page.inner_text("header")


def test_every_link_leads_to_as_many_failures_as_it_counts(open_page):
    page = open_page(night())
    links = page.locator("a:has(.count)").all()

    assert len(links) > 25
    for link in links:
        link.dispatch_event("click")
        expect_shown(page, int(link.locator(".count").inner_text()))


@pytest.mark.parametrize(
    ("typed", "count"),
    [
        ("f16", 9),
        ("F32 conv fwd", 3),
        ("xe3", 9),
        ("deconv deadlock", 3),
        ("dst:f16", 9),
        ("xelp", 0),
        ("new", 29),
    ],
)
def test_typed_words_count_exactly(open_page, typed, count):
    page = open_page(night())

    page.fill("#filter", typed)

    expect_shown(page, count)


def test_filters_survive_reload_and_back(open_page):
    page = open_page(night())
    page.click("#causes a:has-text(' conv slm-race')")
    page.locator("#filter").press_sequentially("bf16")
    expect_shown(page, 4)

    page.reload()
    expect_shown(page, 4)
    assert page.input_value("#filter") == "bf16"
    page.go_back()
    expect_shown(page, 12)
    page.go_back()
    expect_shown(page, 30)


def test_a_failure_has_an_address_and_its_diff_marks_the_change_in_a_narrow_window(open_page):
    page = open_page(night(), "#case=id90")
    page.set_viewport_size({"width": 380, "height": 700})

    expect(page.locator("#case-id90 mark")).to_have_text(["64", "32"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_an_error_map_has_axes_and_a_legend(open_page):
    page = open_page(night(), "#case=id92")

    expect(page.locator(".axes text")).to_have_text(["0", "oh", "8", "0", "ow", "6"])
    expect(page.locator(".cells rect")).to_have_count(2)
    assert "100%" in page.locator(".legend").text_content()


def test_the_keyboard_reaches_a_copy_button(open_page):
    page = open_page(night(), "#case=id91")
    page.focus("#case-id91 .permalink")

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    expect(page.locator("#case-id91 .copy").first).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == result(91).command


def test_the_last_of_two_thousand_failures_is_whole(open_page):
    failures = [result(n, "FAILED", mismatch=[{"tensor": "dst", "error_map": [MAP]}]) for n in range(2000)]

    page = open_page(review_run(run_of(*failures)), "#case=id1999")

    expect_shown(page, 2000)
    expect(page.locator("#case-id1999 figure")).to_be_visible()
