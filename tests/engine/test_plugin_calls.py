"""Random streams, result validation and failure records of plug-in calls."""

import random
import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from ecostudy import InputError, load_results, run_study
from ecostudy.engine.plugins.loading import PluginError
from tests.support.projects import build_occupancy_study, build_ricker_study
from tests.support.studies import run_serially

# ruff: noqa: NPY002

PLUGINS = """
import random
import warnings

import numpy as np
from scipy.special import expit

from ecostudy import Candidate, Estimate, Setting, Study, index_columns

np.random.seed(1)
random.seed(1)
MODULE_GENERATOR = np.random.default_rng(1)

class Trial(Setting):
    count: int = 1

def create_study(function, **columns):
    return Study(Trial, columns or {"value": float}, function)

def create_batch_study(function, kind=float):
    return Study(Trial, {"value": kind}, batch=lambda config, tasks: {
        **index_columns(tasks, 1), "value": function(sum(len(t.replicates) for t in tasks))
    })

def draw_globals(config, setting, rng):
    return {"numpy": np.random.normal(), "python": random.random()}

def fail_sometimes(config, setting, rng):
    draw = rng.integers(5)
    if draw == 0:
        raise KeyError("no such trap")
    if draw == 1:
        warnings.warn("few recaptures")
    return [
        {"method": "a", "value": np.nan if draw == 2 else 1.0, "other": 1.0},
        {"method": "b", "value": np.inf if draw == 3 else 1.0, "other": np.nan},
    ]

def draw_or_fail(size):
    values = np.random.random(size)
    if (values < 0.3).any():
        raise KeyError("no such trap")
    return values

global_study = create_study(draw_globals, numpy=float, python=float)
failing_study = create_study(fail_sometimes, method=str, value=float, other=float)
global_batch = create_batch_study(np.random.random)
failing_batch = create_batch_study(draw_or_fail)
stateful_study = create_study(lambda *_: {"value": MODULE_GENERATOR.random() < 0.5})
fractional_study = create_study(lambda *_: {"value": 2.7}, value=int)
text_study = create_study(lambda *_: {"value": "1.5"})
empty_study = create_study(lambda *_: None)
fractional_batch = create_batch_study(lambda size: np.full(size, 2.7), int)
scalar_batch = create_batch_study(lambda size: 1.0)

def global_criterion(risk, parameters, observations):
    return np.random.random(len(risk))

def unseeded_criterion(risk, parameters, observations):
    return np.random.default_rng().random(len(risk))

def global_generator(size, covariates, setting):
    return 1 - 0.01 * size + np.random.normal(0, 0.1, len(size))

def rng_generator(size, covariates, setting, rng):
    return rng.normal(0, 1, len(size))

def rng_fit(size, covariates, growth, rng):
    mean = rng.choice(growth, len(growth)).mean()
    return lambda size, covariates: mean + random.gauss(0, 0.01)

rng_candidate = Candidate(rng_fit, 2)
column_candidate = Candidate(lambda *_: lambda size, covariates: np.zeros((len(size), 1)), 2)

def rng_truth(x, w, *, rng):
    return rng.uniform(0.2, 0.8), 0.9

def rng_estimator(x, w, y, lambda_occupancy, lambda_detection, rng):
    return rng.normal(size=6) + np.random.normal(size=6)

def global_measure(outcome):
    return random.random()

def true_occupancy(outcome):
    return outcome.true_occupancy.mean()

def occupied_proportion(outcome):
    return outcome.occupied.mean()

def return_none(*arguments):
    return None

def return_scalar(*arguments):
    return 1.0

def return_pair(*arguments):
    return [0.5, 1.5]

def raise_sometimes(*arguments):
    if random.random() < 0.5:
        raise KeyError("no such trap")

def failing_criterion(risk, parameters, observations):
    raise_sometimes()
    return risk

def failing_generator(size, covariates, setting):
    if random.random() < 0.05:
        raise KeyError("no such trap")
    return 1 - 0.01 * size

def failing_truth(x, w):
    raise_sometimes()
    return 0.5, 0.5

def failing_estimator(x, w, y, lambda_occupancy, lambda_detection):
    raise_sometimes()
    return np.zeros(6)

def failing_predictor(x, w, y, lambda_occupancy, lambda_detection):
    return Estimate(predict=failing_truth)

failing_candidate = Candidate(lambda *_: raise_sometimes() or (lambda size, x: 0.0), 2)
"""


@pytest.fixture
def plugins(project, monkeypatch):
    project.write_file("p.py", PLUGINS)
    monkeypatch.chdir(project.directory)


def build_plugin_study(name, **overrides):
    return {"kind": f"p.py:{name}", "replicates": 40, "figures": "none", **overrides}


def build_generator_study(name, **overrides):
    return build_ricker_study(
        generators={"custom": f"p.py:{name}"}, grid={"model": "custom"}, **overrides
    )


def build_truth_study(name, **overrides):
    return build_occupancy_study(truths={"custom": f"p.py:{name}"}, methods="direct", **overrides)


@pytest.mark.slow
def test_the_workflow_seeds_plugins_records_failures_and_tracks_data_files(
    project, plugins, capsys
):
    project.write_file("traps.csv", "1")
    studies = {
        "random": build_plugin_study("global_study", replicates=5, depends="traps.csv"),
        "failing": build_plugin_study("failing_study", replicates=20, on_error="record"),
    }
    project.configure(studies, shard_seconds=0.04)
    override = "--config", "studies={random: {replicates: 40}}"
    project.run(*override)
    results = load_results(project.results_directory)
    assert len(results["random"].provenance["shards"]) == 2
    assert results["random"].rows()[["numpy", "python"]].nunique().tolist() == [40, 40]
    assert_frame_equal(
        results["random"].rows(), run_serially(build_plugin_study("global_study")).rows()
    )

    failures = pd.read_csv(project.results_directory / "failing/failures.csv").set_index("message")
    raised = failures.loc["the study failing_study raised KeyError: 'no such trap'"]
    results["failing"].replay(raised["setting"], raised["replicate"])
    assert 'raise KeyError("no such trap")' in capsys.readouterr().err
    assert "few recaptures" in (project.results_directory / "report.html").read_text()

    assert "Jobs to run: 0" in project.run_subcommand("plan", *override)
    assert "Would remove 0 files" in project.run_subcommand("clean", "--dry-run", *override)
    project.write_file("traps.csv", "2")
    assert "Jobs to run: 5" in project.run_subcommand("plan", *override)


@pytest.mark.slow
def test_the_workflow_stops_on_invalid_or_unrepeatable_results(project, plugins):
    studies = {
        "a": build_ricker_study(criteria="p.py:return_none"),
        "b": build_plugin_study("stateful_study"),
    }
    output = " ".join(project.configure(studies).run("--keep-going", expected_status=1).split())
    assert re.search(
        r"criterion p.py:return_none must return a score for each entry, of shape \(\d,\), but"
        r" returned None \(on replicate 0 of the setting model='R'",
        output,
    )
    assert "p.py:stateful_study gave different rows when a replicate was repeated" in output
    assert "Traceback" not in output
    assert not project.get_shard_mtimes()


@pytest.mark.parametrize(
    ("study", "column"),
    [
        (build_plugin_study("global_batch"), "value"),
        (build_ricker_study(criteria="p.py:global_criterion"), "risk"),
        (
            build_ricker_study(candidates="p.py:rng_candidate", criteria="LOO", discard="none"),
            "risk",
        ),
        (build_generator_study("global_generator"), "risk"),
        (build_generator_study("rng_generator"), "risk"),
        (build_truth_study("rng_truth", measures="p.py:true_occupancy"), "true_occupancy"),
        (
            build_occupancy_study(
                methods={"name": "m", "estimator": "p.py:rng_estimator", "folds": 2}
            ),
            "mse",
        ),
        (build_occupancy_study(measures="p.py:global_measure"), "global_measure"),
    ],
)
def test_random_plugins_depend_on_the_seed_and_replicate_alone(plugins, study, column):
    np.random.seed(5)
    random.seed(5)
    results = run_serially(study | {"replicates": 6})
    assert np.random.random() == np.random.RandomState(5).random()
    assert random.random() == random.Random(5).random()
    rows = results.rows(0)
    assert rows.drop_duplicates("replicate")[column].nunique() == 6
    replayed = results.replay(0, 4)["rows"]
    assert replayed[column].tolist() == rows.query("replicate == 4")[column].tolist()
    other_seed = run_study(study | {"replicates": 6}, seed=2, cores=1, progress=False)
    assert not set(other_seed.rows(0)[column]) & set(rows[column])


def test_a_random_generator_draws_independently_each_year(plugins):
    study = build_generator_study("rng_generator", replicates=1)
    study["grid"]["series_length"] = 400
    growth = np.diff(run_serially(study).replay(0, 0)["log_count"])
    assert growth.std() == pytest.approx(1, abs=0.15)


def test_a_random_truth_is_scored_on_the_probabilities_that_generated_the_data(plugins):
    measures = ["p.py:true_occupancy", "p.py:occupied_proportion", "mean_occupancy"]
    grid = {"sites": 5000, "test_sites": 5000, "covariates": 0}
    rows = run_serially(build_truth_study("rng_truth", measures=measures, grid=grid)).rows()
    for name in ("occupied_proportion", "mean_occupancy"):
        np.testing.assert_allclose(rows[name], rows["true_occupancy"], atol=0.03)


def test_a_lazy_import_that_seeds_changes_no_replicate(project, plugins):
    project.write_file("helper.py", "import numpy as np\nnp.random.seed(1)\nZERO = 0")
    source = PLUGINS.replace("np.random.normal(), ", "helper.ZERO + np.random.normal(), ")
    project.write_file("q.py", f"lazy import helper\n{source}")
    expected = run_serially(build_plugin_study("global_study")).rows()
    assert_frame_equal(
        run_serially(build_plugin_study("", kind="q.py:global_study")).rows(), expected
    )


def test_a_plugin_with_an_unseeded_generator_stops_the_run(plugins):
    with pytest.raises(InputError, match=r"unseeded_criterion gave different rows.*'selected'"):
        run_serially(build_ricker_study(criteria="p.py:unseeded_criterion"))


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        (build_ricker_study(criteria="p.py:return_scalar"), r"of shape \(\d,\), but returned 1.0"),
        (
            build_ricker_study(candidates="p.py:column_candidate"),
            r"\(10,\), but .* shape \(10, 1\)",
        ),
        (build_generator_study("return_none"), r"growth, of shape \(1,\), but returned None"),
        (build_truth_study("return_scalar"), r"of shapes \(80,\) and \(80, 2\)"),
        (build_truth_study("return_pair"), "detection probabilities from 0 to 1, but returned 1.5"),
        (build_occupancy_study(methods="p.py:return_none"), r"6 coefficients, of shape \(6,\)"),
        (build_occupancy_study(measures="p.py:return_pair"), "one number or None"),
        (build_plugin_study("fractional_study"), "'value' an integer .* but returned 2.7"),
        (build_plugin_study("fractional_batch"), "'value' an integer .* but returned 2.7"),
        (build_plugin_study("text_study"), "one number or None, but returned '1.5'"),
        (build_plugin_study("empty_study"), r"a dict with the keys \['value'\]"),
        (build_plugin_study("scalar_batch"), r"an array of shape \(1,\), but returned 1.0"),
    ],
)
def test_invalid_result_error_names_the_replicate(plugins, study, expected):
    pattern = rf"p.py:\w+ must return .*{expected}.*on replicate 0 of the setting \w+="
    with pytest.raises(InputError, match=pattern):
        run_serially(study | {"on_error": "record"})


@pytest.mark.parametrize(
    "study",
    [
        build_plugin_study("failing_study"),
        build_plugin_study("failing_batch"),
        build_ricker_study(criteria=["SRM", "p.py:failing_criterion"]),
        build_ricker_study(candidates=["M", "p.py:failing_candidate"]),
        build_generator_study("failing_generator"),
        build_truth_study("failing_truth"),
        build_occupancy_study(methods=["direct", "p.py:failing_estimator"]),
        build_occupancy_study(methods="p.py:failing_predictor"),
    ],
)
def test_any_exception_stops_the_run_unless_it_is_recorded(plugins, study):
    with pytest.raises(PluginError, match=r"failed \(on replicate \d+ of the setting"):
        run_serially(study)
    results = run_serially(study | {"on_error": "record"})
    failures = results["failures"].query("severity == 'failure'")
    raised = failures[failures["message"].str.endswith("raised KeyError: 'no such trap'")]
    assert 0 < raised["count"].sum() < len(results.rows())
    # A study's exception has no method, and fails both methods of `failing_study`.
    extra_count = raised["count"].sum() * (study["kind"] == "p.py:failing_study")
    assert failures["count"].sum() + extra_count == results["summary"]["failed"].sum()
    for row in raised.itertuples():
        assert "no such trap" in results.replay(row.setting, row.replicate)["tracebacks"][0]


def test_failures_are_counted_by_method_and_message(plugins):
    results = run_serially(build_plugin_study("failing_study", on_error="record"))
    draws = np.array([results.replay(0, n)["rng"].integers(5) for n in range(40)])
    warning = "the study failing_study warned UserWarning: few recaptures"
    reasons = [
        ("", "failure", "the study failing_study raised KeyError: 'no such trap'", 0),
        ("a", "failure", "NaN in value", 2),
        ("a", "warning", warning, 1),
        ("b", "failure", "infinite value in value", 3),
        ("b", "warning", warning, 1),
    ]
    expected = [[0, 1, *key, (draws == n).sum(), (draws == n).argmax()] for *key, n in reasons]
    assert results["failures"].to_numpy().tolist() == expected
    assert list(results["failures"])[:2] == ["setting", "factor_count"]


def test_a_failed_measure_or_fold_is_a_warning(plugins):
    study = build_occupancy_study(
        methods="direct", measures="p.py:raise_sometimes", on_error="record"
    )
    results = run_serially(study)
    assert not results["summary"]["failed"].any()
    failures = results["failures"].set_index("message")["severity"]
    assert failures["the measure raise_sometimes raised KeyError: 'no such trap'"] == "warning"
    method = {"name": "m", "estimator": "p.py:failing_estimator", "folds": 2}
    failures = run_serially(build_occupancy_study(methods=method, on_error="record"))["failures"]
    assert failures.query("severity == 'warning'")["message"].item().startswith("in cross-valid")


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        (build_ricker_study(grid={"growth_rate": 50, "density_effect": -50}), "died out"),
        (
            build_occupancy_study(methods="aicc_best", grid={"sites": 3, "occupancy_rate": 0.9}),
            "AICc",
        ),
    ],
)
def test_built_in_failures_have_reasons(study, expected):
    results = run_serially(study)
    failures = results["failures"].query("severity == 'failure'")
    assert failures["count"].sum() == results["summary"]["failed"].sum() > 0
    assert failures["message"].str.contains(expected).any()


def test_a_data_file_read_on_import_is_read_again_after_an_edit(project, plugins):
    source = (
        "from pathlib import Path\nVALUE = float(Path('data.txt').read_text())\n"
        "s = create_study(lambda *_: {'value': VALUE})"
    )
    project.write_file("q.py", PLUGINS + source)
    study = build_plugin_study("", kind="q.py:s", depends=["data.txt"])
    for value in (1, 20):
        project.write_file("data.txt", str(value))
        assert run_serially(study)["summary"]["value"].item() == value
    with pytest.raises(InputError, match=r"depends.*there is no file 'date.txt'"):
        run_serially(study | {"depends": "date.txt"})
