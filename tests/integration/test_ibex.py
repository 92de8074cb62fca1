"""The ibex case study: its download, its reruns and its published values."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from ecostudy import load_results, select_model
from tests.support.projects import EXAMPLES, SHARED, build_ricker_study, needs_shared

MOCK_CENSUS = EXAMPLES / "simulated_census.csv"
EXPECTED_SRM = {
    15: 0.01119,
    16: 0.01137,
    17: 0.01153,
    19: 0.01342,
    21: 0.01909,
    23: 0.01786,
    26: 0.01014,
    27: 0.01021,
    28: 0.01026,
    32: 0.01976,
}


@pytest.fixture
def server():
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            http_server.requests += 1

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=EXAMPLES)) as http_server:
        http_server.requests = 0
        threading.Thread(target=http_server.serve_forever, daemon=True).start()
        yield http_server
        http_server.shutdown()


def test_only_the_ibex_target_downloads_and_it_checks_the_hash(project, server):
    study = {"kind": "ibex", "figures": "none", "first_year": 1981, "last_year": 2020}
    study["url"] = f"http://127.0.0.1:{server.server_port}/{MOCK_CENSUS.name}"
    output = project.configure({"r": build_ricker_study(), "ibex": study}).run()
    assert "Study ibex was not run: it needs a data file; `snakemake --cores 1 ibex`" in output
    assert server.requests == 0

    error_output = project.run("ibex", expected_status=1)
    assert "does not have the expected SHA-256" in error_output
    assert "Traceback" not in error_output
    assert not (project.directory / "data/ibex.txt").exists()

    study["sha256"] = hashlib.sha256(MOCK_CENSUS.read_bytes()).hexdigest()
    project.configure({"r": build_ricker_study(), "ibex": study}).run("ibex")
    assert len(pd.read_csv(project.results_directory / "ibex/models.csv")) == 28
    project.run("--forceall")
    assert list(load_results(project.results_directory)) == ["r", "ibex"]
    assert server.requests == 2
    assert pd.read_csv(project.results_directory / "scorecard.csv").empty


def test_editing_a_local_copy_reruns_the_study(project):
    project.write_file("copy.csv", MOCK_CENSUS.read_text())
    project.configure(
        {"i": {"kind": "ibex", "data": "copy.csv", "last_year": 2020, "figures": "none"}}
    ).run()
    project.write_file("copy.csv", "".join(MOCK_CENSUS.read_text().splitlines(keepends=True)[:-2]))
    project.run()
    assert load_results(project.results_directory)["i"]["about"]["transitions"].item() == 35


@needs_shared
def test_the_case_study_agrees_with_statsmodels_and_the_paper(project):
    project.configure({"ibex": {"kind": "ibex", "data": str(SHARED / "census/ibex.txt")}}).run()
    results = load_results(project.results_directory)["ibex"]
    models = results["models"].dropna(subset="model").set_index("model")
    assert models["SRM"][list(EXPECTED_SRM)].round(5).to_dict() == EXPECTED_SRM
    frame = pd.read_csv(SHARED / "census/ibex.txt", sep=None, engine="python").set_index("year")
    frame = frame.assign(growth=np.log(frame["N"]).diff().shift(-1)).loc[1961:1999]
    frame["high"] = frame["snow"] >= frame["snow"].mean() + 0.5 * frame["snow"].std()
    ols = smf.ols("growth ~ high + high:snow + high:I(N * snow)", frame).fit()
    p, press = 6 / 39, ols.get_influence().resid_press
    bound = ols.ssr / 39 / (1 - np.sqrt(p - p * np.log(p) + np.log(39) / 78))
    count_errors = frame["N"] * np.exp(frame["growth"]) * (1 - np.exp(-press))
    assert models.loc[26, ["SRM", "LOO", "count_rmse"]].tolist() == pytest.approx(
        [bound, np.mean(press**2), np.sqrt(np.mean(count_errors**2))]
    )
    assert (results["about"]["transitions"].item(), round(results["about"]["value"].item(), 1)) == (
        39,
        153.2,
    )
    best = models.loc[26]
    assert (
        round(best["LOO"], 5),
        round(best["count_root_sse_over_q"], 1),
        round(best["count_rmse"]),
    ) == (0.00435, 41.3, 258)
    verdicts = (
        pd.read_csv(project.results_directory / "scorecard.csv")
        .query("paper == 'ibex'")
        .set_index("item")["verdict"]
    )
    assert verdicts["Model 26 is the best by SRM"] == "reproduced"
    assert verdicts["SRM of model 21"] == "not reproduced"
    assert "not run" not in set(verdicts)
    selection = select_model(
        SHARED / "census/ibex.txt",
        threshold="snow",
        first_year=1961,
        last_year=2000,
        marginality=False,
    )
    assert selection.selected["SRM"] == best["name"]
