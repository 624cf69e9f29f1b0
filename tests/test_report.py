"""The HTML report, in a real browser."""

import csv
import pickle
import shutil
import threading
from wsgiref.simple_server import make_server

import cash_core as cc
import pytest
from cash_core import synthetic
from cash_core._results.report.plots import FINDINGS, plots
from cash_core.cli import main
from cash_core.optuna import to_study
from driving import ENVELOPES, SIZES, finish, search
from playwright.sync_api import sync_playwright

HOSTILE = ["</script><img src=x onerror=alert(1)>", "=SUM(A1)", "$x^{$ & <b>"]
METRIC = HOSTILE[2]
POOL = [{"size": size, METRIC: size, "note": HOSTILE[arm % 2]} for arm, size in enumerate(SIZES)]


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file with the network off. A dialog, an error or a request fails the test."""
    page, trouble = browser.new_context(offline=True).new_page(), []
    for event in ("dialog", "pageerror"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or trouble.append(sent))

    def visit(path):
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield visit
    assert not trouble


def test_the_page_sorts_searches_and_exports_and_names_stay_text(visit, tmp_path):
    finish(search(pool=POOL, capacity="size", pareto=METRIC, epsilon=0.05, journal=tmp_path / "j"))
    assert main(["report", str(tmp_path / "j")]) == 0
    page = visit(tmp_path / "j.html")
    assert page.inner_text("h1") == "Probably best"
    headings = page.locator("h2").all_inner_texts()
    assert headings[:3] == ["The best arms", "The front", "Learning curves"]
    assert headings[-2:] == ["Spend", "All 40 arms"]
    assert METRIC in page.inner_text("header")
    first = "#scroll tbody tr:first-child td:first-child"
    for expected in ("0", "39"):
        page.get_by_role("button", name="arm", exact=True).click()
        assert page.inner_text(first) == expected
    assert HOSTILE[0] in page.inner_text("#scroll tbody")
    page.fill("#search", "=sum")
    assert page.locator("#scroll tbody tr").count() == 20
    with page.expect_download() as download:
        page.click("#export")
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [row["note"] for row in rows] == ["'=SUM(A1)"] * 20


def test_a_million_arms_make_a_small_page(visit, tmp_path):
    problem = synthetic.make("mixed", 10**6)
    finish(problem.eliminator(), problem.train, 8192).report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 5e6
    assert "of 1,000,000" in visit(tmp_path / "report.html").inner_text("body")


@pytest.mark.parametrize(
    "result",
    [
        lambda: search().result(),
        lambda: finish(search(), lambda jobs: [None] * len(jobs)),
        lambda: finish(search(budget=30, direction="minimize")),
        lambda: finish(search(pool=[1.0], fidelities=[1], envelope=ENVELOPES[1])),
        lambda: pickle.loads(pickle.dumps(finish(search(envelope=cc.Calibrated(), sigma=0.001)))),
    ],
)
@pytest.mark.filterwarnings("error")
def test_any_state_has_a_report_and_a_card(result, tmp_path):
    result = result()
    result.report(tmp_path / "report.html")
    for text in ((tmp_path / "report.html").read_text("utf-8"), result._repr_html_()):
        assert str(result).partition("\n")[0] in text


def test_a_setting_on_a_log_axis_has_plain_labels():
    pool = [{"lr": 10 ** (-step / 10)} for step in range(41)]
    el = cc.Eliminator(pool, fidelities=[1, 3, 9], epsilon=0.01)
    result = finish(el, lambda jobs: jobs.arm / 40 - 0.1 / jobs.fidelity)
    (svg,) = (svg for title, _, svg in plots(result, FINDINGS) if title == "Score by setting")
    assert b">0.01<" in svg
    assert b"mathdefault" not in svg


def test_the_card_keeps_names_as_text():
    card = finish(search(pool=POOL, capacity="size"))._repr_html_()
    assert "&lt;/script&gt;&lt;img" in card
    assert "<b>" not in card


def test_a_report_does_not_overwrite_other_kinds_of_file(tmp_path, capsys):
    assert main(["report", str(tmp_path / "j"), str(tmp_path / "j")]) == 2
    assert "must end in .html" in capsys.readouterr().err


def test_optuna_dashboard_shows_a_search(browser):
    import optuna_dashboard

    result = finish(search(pool=[{"width": at, "kind": "ab"[at % 2]} for at in range(40)]))
    study = to_study(result, "sqlite:///study.db")
    app = optuna_dashboard.wsgi("sqlite:///study.db")
    with make_server("127.0.0.1", 0, app) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home, page, errors = f"http://127.0.0.1:{server.server_port}", browser.new_page(), []
        page.route("**", lambda r: r.continue_() if r.request.url.startswith(home) else r.abort())
        page.on("pageerror", errors.append)
        try:
            page.goto(f"{home}/dashboard/studies/{study._study_id}")
            page.get_by_text(f"Best Trial (number={study.best_trial.number})").wait_for()
            page.get_by_text("Intermediate values").wait_for()
            assert str(result.score) in page.inner_text("body")
            assert "width: 39" in page.inner_text("body")
        finally:
            page.close()
            server.shutdown()
    assert not errors
