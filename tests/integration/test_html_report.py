"""The content, links and browser layout of the HTML report."""

import html
import re
import shutil
from urllib.parse import unquote

import pandas as pd
import pytest

from ecostudy import load_results
from ecostudy.papers.scorecard import load_printed_items
from tests.support.projects import Project
from tests.support.studies import MARKUP


@pytest.fixture(scope="module")
def results_directory(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("report"))
    project.write_file(
        "p.py",
        "from ecostudy import Setting, Study\nclass S(Setting):\n    n: int = 1\nstudy = Study(S,"
        f" dict(method=str, x=float), lambda c, s, rng: dict(method={MARKUP!r}, x=rng.random()))\n",
    )
    studies = {
        "malthus": {"kind": "ricker", "grid": {"model": "M"}, "figures": "main", "title": MARKUP},
        "short": {"kind": "ricker", "grid": {"model": "M", "lost_rows": 2}, "figures": "none"},
        "goats": {"kind": "ibex"},
        "plug-in α": {"kind": "p.py:study", "grid": {"n": [1, 2]}},
    }
    project.configure(studies, title=MARKUP, seed=7).run()
    return project.results_directory


def test_the_page_escapes_markup_and_quotes_the_results(results_directory):
    page = (results_directory / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.count("&lt;script&gt;") > 4
    rate = load_results(results_directory)["malthus"]["overall"].set_index("criterion")["rate"][
        "SRM"
    ]
    assert f"chosen in {rate:.0%} of series by SRM" in page
    assert len(pd.read_csv(results_directory / "scorecard.csv")) == len(load_printed_items())


def read_report(results_directory):
    return (results_directory / "report.html").read_text(encoding="utf-8")


def strip_markup(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def read_section(results_directory, start_id, end_id):
    """Return the report's HTML between the elements `start_id` and `end_id`."""
    return (
        read_report(results_directory)
        .partition(f'id="{start_id}"')[2]
        .partition(f'id="{end_id}"')[0]
    )


def test_every_link_resolves(results_directory):
    page = read_report(results_directory)
    element_ids = re.findall(r' id="([^"]*)"', page)
    assert len(element_ids) == len(set(element_ids))
    links = {html.unescape(link) for link in re.findall(r'<a href="([^"]*)"', page)}
    assert {link[1:] for link in links if link[0] == "#"} <= set(element_ids)
    files = {link for link in links if link[0] != "#"}
    assert {link.rpartition(".")[2] for link in files} == {"csv", "tex", "md", "pdf", "png"}
    assert [link for link in files if not (results_directory / unquote(link)).is_file()] == []


def test_every_table_and_figure_links_to_its_files(results_directory):
    captions = re.findall(r"<figcaption>(.*?)</figcaption>", read_report(results_directory), re.S)
    result_captions = [caption for caption in captions if "Printed in the paper" not in caption]
    assert len(result_captions) > 10
    assert [
        caption
        for caption in result_captions
        if not (">CSV<" in caption and (">LaTeX<" in caption or ">PDF<" in caption))
    ] == []


def test_a_paper_opens_with_its_claim_verdict_and_figure(results_directory):
    opening = read_section(results_directory, "paper-ricker", "paper-ibex")
    order = ["<cite>", "What it claims", "The main claims hold for M,", "<img", "Each claim"]
    assert sorted(order, key=opening.index) == order
    text = strip_markup(read_report(results_directory).partition("<main>")[2])
    for term, meaning in {
        "EM": "expectation–maximisation",
        "SRM": "structural risk minimisation",
        "FPE": "final prediction error",
        "SIC": "information criterion",
        "λ": "strength of a penalty",
        "allowance": "rounding and chance",
    }.items():
        term_index = text.index(term)
        assert meaning in text[max(0, term_index - 40) : term_index + 60], term


def test_a_skipped_study_shows_the_reason_and_the_command(results_directory):
    ibex = strip_markup(read_section(results_directory, "paper-ibex", "misses"))
    assert "needs the data file data/ibex.txt" in ibex
    assert "ecostudy run ibex --configfile mine.yaml ecostudy run --configfile mine.yaml" in ibex
    occupancy = strip_markup(read_section(results_directory, "paper-occupancy", "paper-ricker"))
    assert "Not run. No study in this run has its design" in occupancy


def test_unreproduced_items_list_both_interpretations_and_their_evidence(results_directory):
    rows = re.findall(r"<tr><th scope=.row.*", read_section(results_directory, "misses", "terms"))
    scorecard = pd.read_csv(results_directory / "scorecard.csv").set_index("item")
    unreproduced = scorecard[scorecard["verdict"].str.match("not reproduced|reproduced under")]
    assert len(rows) == len(unreproduced)

    item = "Recognition of M by FPE, q = 10"
    row = next(row for row in rows if f">{item} <" in row)
    links = re.findall(r'href="#([^"]*)">([\d.]+)', row)
    for (element_id, value), label, interpretation in zip(
        links, ("malthus", "short"), ("as written", "q − 2"), strict=True
    ):
        rates = load_results(results_directory)[label]["recognition"]
        rate = 100 * rates.query("series_length == 10 and criterion == 'FPE'")["rate"].item()
        assert float(value) == pytest.approx(rate, abs=0.005)
        evidence = strip_markup(
            read_report(results_directory)
            .partition(f'id="{element_id}"')[2]
            .partition("</table>")[0]
        )
        assert f"Reading: {interpretation}." in evidence
        assert f" 10 {rate:.1f} (" in evidence

    paper_only = scorecard[scorecard["reading"] == "the paper alone"]
    assert len(paper_only) == 2
    assert paper_only[["reproduced", "as_written", "other_value"]].isna().all(axis=None)


def test_the_methods_give_equations_and_the_seed(results_directory):
    methods = strip_markup(read_section(results_directory, "study-1-methods", "study-1-data"))
    for text in (
        "The seed is 7.",
        "Model RII y = a + b N + c X1 + d X2",
        "FPE E (1 + p) / (1 − p)",
    ):
        assert text in methods


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_works_offline_in_a_browser(results_directory, width):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    requests, errors, report_url = [], [], (results_directory / "report.html").as_uri()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": width, "height": 800}
        )
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: errors.append(problem))
        page.goto(report_url)
        assert page.inner_text("h1") == MARKUP
        assert page.locator("h2").first.inner_text() == "Findings"
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        )
        page.evaluate(
            "document.querySelectorAll('details').forEach(details => details.open = true)"
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        box = page.locator(".scores").last
        box.evaluate("box => { box.scrollIntoView(); box.scrollTo(9999, 400) }")
        assert box.evaluate("box => box.scrollTop") == 400
        bounds = box.bounding_box()
        assert page.locator("nav").bounding_box()["y"] == 0
        assert box.locator("thead").bounding_box()["y"] == pytest.approx(bounds["y"], abs=3)
        verdict = box.locator(".verdict").first.bounding_box()
        assert bounds["x"] <= verdict["x"] < verdict["x"] + verdict["width"] < width * 0.6
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [report_url]
