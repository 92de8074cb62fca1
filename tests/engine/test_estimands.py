"""Performance measures of a plug-in study that declares estimands."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from ecostudy import InputError
from tests.support.studies import build_presentation, get_presented_table, run_serially

PLUGIN = """
from dataclasses import replace
import numpy as np
import pandas as pd
from ecostudy import Estimand, Setting, Study

class Sample(Setting):
    n: int = 10
    centre: float = 2.0

def replicate(config, setting, rng):
    x = rng.normal(setting.centre, 1, setting.n)
    se = x.std(ddof=1) / setting.n**0.5
    return [
        {"method": "mean", "estimate": x.mean(), "se": se},
        {"method": "median", "estimate": np.median(x) + 0.1, "se": None},
        {"method": "unstable", "estimate": x.mean(), "se": se if x[0] > 1 else np.nan},
    ]

def summarise(config, rows):
    return {"summary": pd.DataFrame({"largest": [rows.frame(0)["estimate"].max()]})}

columns = {"method": str, "estimate": float, "se": float}
study = Study(Sample, columns, replicate, estimands=[Estimand("estimate", "centre", "se")])
custom_summary = replace(study, summarise=summarise)
misspelt_column = replace(study, estimands=[Estimand("estimate", "center")])
"""


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "p.py").write_text(PLUGIN)
    return f"{tmp_path}/p.py"


def test_performance_equals_pandas_on_the_rows(plugin):
    results = run_serially({"kind": f"{plugin}:study", "replicates": 300})
    rows = results.rows().assign(error=lambda frame: frame["estimate"] - 2)
    error = rows.pivot(index="replicate", columns="method", values="error")
    coverage = (rows["error"].abs() < norm.ppf(0.975) * rows["se"]).groupby(rows["method"])
    summary, rmse = results["summary"], np.sqrt((error**2).mean())
    expected = {
        "estimate_bias": error.mean(),
        "estimate_bias_mcse": error.sem(),
        "estimate_empirical_se": error.std(),
        "estimate_rmse": rmse,
        "estimate_rmse_mcse": (error**2).sem() / (2 * rmse),
        "estimate_coverage": coverage.mean() * [1, np.nan, 1],
        "estimate_coverage_mcse": coverage.sem() * [1, np.nan, 1],
    }
    assert_allclose(summary[list(expected)].T, list(expected.values()))
    assert_allclose(summary["estimate_empirical_se_mcse"], error.std() / np.sqrt(598), rtol=0.3)
    assert summary["failed"].tolist() == [
        0,
        0,
        rows.query("method == 'unstable'")["se"].isna().sum(),
    ]
    row, differences = results["differences"].iloc[0], error["median"] ** 2 - error["mean"] ** 2
    assert (row["method"], row["baseline"], row["failed"]) == ("median", "mean", 0)
    assert_allclose(
        [row["estimate_mse"], row["estimate_mse_mcse"]], [differences.mean(), differences.sem()]
    )


def test_custom_summary_keeps_the_figures_and_methods(plugin):
    study = {"kind": f"{plugin}:custom_summary", "replicates": 20, "grid": {"n": [5, 20]}}
    results = run_serially(study)
    assert list(results["summary"]) == ["largest"]
    presentation = build_presentation(study, results)
    assert [figure.name for figure in presentation.figures] == ["by_n", "difference_by_n"]
    assert "RMSE of estimate" in presentation.methods["Performance measures"]
    assert list(get_presented_table(presentation, "summary")) == ["largest"]


def test_unknown_column_error_suggests_a_name(plugin):
    with pytest.raises(InputError, match="'center'; did you mean 'centre'"):
        run_serially({"kind": f"{plugin}:misspelt_column"})
