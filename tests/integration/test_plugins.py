"""Plug-ins in the workflow: the examples, reruns after edits, and failures."""

import pandas as pd
import pytest

from ecostudy import load_results, run_study
from ecostudy.engine.plugins.loading import PluginError
from tests.support.projects import EXAMPLES, build_occupancy_study, build_ricker_study, run_ecostudy

FAILING_PLUGINS = """
import numpy as np
from ecostudy import Setting, Study

def fragile(risk, parameters, observations):
    if (risk < 0.002).any():
        raise FloatingPointError
    return risk

def singular(x, w, y, lambda_occupancy, lambda_detection):
    np.linalg.inv(np.eye(2) * (lambda_occupancy > 0.5))
    return np.zeros(6)

def raise_name_error(*arguments):
    return undefined_name

def return_one_value(*arguments):
    return [1.0]

class Die(Setting):
    sides: int = 3

def roll_die(config, setting, rng):
    return {"inverse": 1 / int(rng.integers(setting.sides))}

study = Study(Die, {"inverse": float}, roll_die)
"""


def test_the_examples_run(tmp_path):
    run_ecostudy("run", "--configfile", EXAMPLES / "plugins.yaml", "--cores", 2, directory=tmp_path)
    results = load_results(tmp_path / "results/plugins")
    assert set(results["criterion"]["overall"]["criterion"]) == {"SRM", "hannan_quinn"}
    errors = results["estimator"]["summary"].set_index("method")["mse"]
    assert errors["naive"] > errors["direct"]
    recapture = results["recapture"]["summary"].set_index(["capture_chance", "method"])
    assert recapture.loc[(0.1, "Petersen"), "failed"] > 100
    chapman = recapture.loc[0.4, "Chapman"]
    assert abs(chapman["relative_error"]) < 4 * chapman["relative_error_mcse"]
    recognised = results["candidate"]["overall"].query("criterion == 'SRM'").set_index("model")
    assert (recognised["rate"] > 0.5).all()
    scores = results["classifier"]["summary"].set_index(["truth", "method"])
    assert scores["brier"]["optimum", "neighbours"] < scores["brier"]["optimum", "logistic"]
    assert scores["mse"].notna().tolist() == [False, False, True, False]
    for name in ("truth", "measure", "classifier", "candidate"):
        assert len((EXAMPLES / f"{name}.py").read_text().splitlines()) < 40
    assert (tmp_path / "figures/plugins/recapture/by_capture_chance.png").is_file()


@pytest.mark.parametrize("reference", ["mine.py:score", "mine:score"])
def test_editing_a_plugins_helper_reruns_only_its_study(project, reference):
    project.write_file(
        "mine.py", "from helper import POWER\n\ndef score(r, k, q):\n    return r * k**POWER\n"
    )
    project.write_file("helper.py", "POWER = 0\n")
    project.configure(
        {"a": build_ricker_study(criteria=[reference]), "b": build_ricker_study()}
    ).run()
    shards = project.get_shard_mtimes()
    assert pd.read_csv(project.results_directory / "a/overall.csv")["too_large"].item() > 0.9
    project.write_file("helper.py", "POWER = 9\n")
    project.run()
    assert pd.read_csv(project.results_directory / "a/overall.csv")["too_small"].item() == 1
    assert [name[0] for name in project.get_shard_mtimes().keys() - shards.keys()] == ["a"]


def test_numerical_failures_are_counted_rows(project):
    project.write_file("p.py", FAILING_PLUGINS)
    studies = {
        "criterion": build_ricker_study(criteria=["SRM", "p.py:fragile"], figures="main"),
        "estimator": build_occupancy_study(methods=["direct", "p.py:singular"], figures="all"),
        "study": {"kind": "p.py:study", "replicates": 90},
    }
    project.configure(studies).run()
    results = load_results(project.results_directory)
    failed = results["criterion"]["overall"].set_index("criterion")["failed"]
    assert failed["SRM"] == 0
    assert 0 < failed["fragile"] < 80
    assert results["estimator"]["summary"]["failed"].tolist() == [0, 0, 6, 0]
    assert 10 < results["study"]["summary"]["failed"].item() < 50
    assert len(results["study"].rows()) == 90


def test_a_programming_error_stops_with_its_traceback(project):
    project.write_file("p.py", FAILING_PLUGINS)
    output = project.configure({"a": build_ricker_study(criteria=["p.py:raise_name_error"])}).run(
        expected_status=1
    )
    assert "return undefined_name" in output
    assert "NameError" in output
    with pytest.raises(PluginError, match="must return 6 coefficients"):
        run_study(
            build_occupancy_study(methods=f"{project.directory}/p.py:return_one_value"),
            progress=False,
        )


def test_a_plugin_study_runs_on_joblib_workers():
    study = {"kind": f"{EXAMPLES}/study.py:mark_recapture", "replicates": 500}
    serial_rows, parallel_rows = (
        run_study(study, cores=cores, progress=False).rows() for cores in (1, 2)
    )
    pd.testing.assert_frame_equal(serial_rows, parallel_rows)
