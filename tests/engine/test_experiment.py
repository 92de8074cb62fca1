"""Shard planning, streaming statistics, and the pooling of Monte Carlo errors."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import sem

from ecostudy.engine.results.montecarlo import JackknifeSd, Moments, Quantiles
from ecostudy.engine.results.shards import Shard, compute_coverage, pack_shards
from ecostudy.report.frames import pool_clustered_rows, pool_rows


@pytest.mark.parametrize("seed", range(30))
def test_stored_and_new_shards_contain_each_replicate_exactly_once(seed):
    rng = np.random.default_rng(seed)
    keys, replicate_count = list("abcdef"), int(rng.integers(1, 60))
    stored_shards = [
        Shard(
            "x",
            list(rng.choice(list("abcdefgh"), 3, replace=False)),
            *sorted(map(int, rng.choice(70, 2, replace=False))),
        )
        for _ in range(rng.integers(8))
    ]
    seconds = dict(zip(keys, rng.lognormal(size=6), strict=True))
    new_shards = list(
        pack_shards(
            "x",
            compute_coverage(keys, range(replicate_count), stored_shards).missing_ranges,
            seconds,
            20,
        )
    )
    stored_replicates = {
        (key, replicate)
        for shard in stored_shards
        for key in shard.keys
        for replicate in range(shard.start, shard.stop)
    }
    computed = [
        (key, replicate)
        for shard in new_shards
        for key in shard.keys
        for replicate in range(shard.start, shard.stop)
    ]
    assert sorted(computed) == sorted(
        {(key, replicate) for key in keys for replicate in range(replicate_count)}
        - stored_replicates
    )
    for pieces in compute_coverage(
        keys, range(replicate_count), stored_shards + new_shards
    ).segments.values():
        assert [
            replicate for piece in pieces for replicate in range(piece.start, piece.stop)
        ] == list(range(replicate_count))


def test_running_moments_equal_scipy():
    values = 1e6 + np.random.default_rng(0).normal(size=(3, 1000))
    values[0, :300] = values[1, ::7] = np.nan
    moments = Moments()
    for block in np.split(values.copy(), [1, 250, 900], axis=1):
        moments.add(block)
    assert_allclose(moments.mean, np.nanmean(values, axis=1), rtol=1e-14)
    assert_allclose(moments.mcse, sem(values, axis=1, nan_policy="omit"), rtol=1e-8)


def test_an_infinite_value_is_not_skipped():
    moments = Moments()
    moments.add(np.array([[1, np.inf], [1, np.nan], [np.inf, 0]]))
    moments.add(np.array([[1.0], [3], [-np.inf]]))
    assert_array_equal(moments.mean, [np.inf, 2, np.nan])
    assert_array_equal(moments.mcse, [np.nan, 1, np.nan])
    assert_array_equal(moments.count, [3, 2, 3])


def test_standard_deviation_and_its_error_equal_the_jackknife():
    values = np.random.default_rng(0).standard_t(5, size=(2, 3, 40))
    spread = JackknifeSd(40)
    spread.add(values[..., :25], np.arange(25))
    spread.add(values[..., 25:], np.arange(25, 40))
    leave_one_out = np.array([np.delete(values, i, axis=2).std(axis=2, ddof=1) for i in range(40)])
    deviations = values.std(axis=2, ddof=1)
    assert_allclose(spread.compute_sds(), [deviations, np.sqrt(39) * leave_one_out.std(axis=0)])
    assert_allclose(
        spread.compute_mean_sd(),
        [deviations.mean(axis=1), np.sqrt(39) * leave_one_out.mean(axis=2).std(axis=0)],
    )


@pytest.mark.parametrize(("count", "tolerance"), [(1000, 1e-12), (600_000, 1e-3)])
def test_quantiles_equal_numpy_for_any_sign(count, tolerance):
    rng, quantiles = np.random.default_rng(1), Quantiles()
    values = rng.lognormal(-3, 2, count) * rng.choice([-1e60, -1, 0, 1, np.inf], count)
    for block in np.array_split(values, 7):
        quantiles.add(block)
    probabilities = [0.05, 0.3, 0.5, 0.7]
    assert_allclose(
        quantiles.at([*probabilities, 0.95]),
        [*np.quantile(values, probabilities), np.inf],
        rtol=tolerance,
    )


def test_errors_of_independent_settings_combine():
    frame = pd.DataFrame({"g": 1, "x": [1.0, 5.0], "x_mcse": [0.3, 0.4], "failed": [1, 2]})
    pooled = pool_rows(frame, ["g"], ["x"], ["failed"]).iloc[0].to_dict()
    assert pooled == {"g": 1, "failed": 3, "x": 3, "x_mcse": 0.25}


def test_pooled_mean_is_nan_if_a_setting_failed_entirely():
    frame = pd.DataFrame(
        {"g": list("aabb"), "x": [1, np.nan] * 2, "x_mcse": 0.1, "failed": [0, 9, 0, 0]}
    )
    assert_array_equal(
        pool_rows(frame, ["g"], ["x"])[["x", "x_mcse"]], [[np.nan, np.nan], [1, 0.1]]
    )


def test_designs_that_share_draws_are_averaged_within_each_draw():
    x = np.random.default_rng(2).normal(size=(3, 8))
    index = pd.MultiIndex.from_product([range(3), range(8)], names=["design", "truth"])
    frame = pd.DataFrame({"g": 1, "x": x.ravel(), "x_mcse": 0.2}, index).reset_index()
    pool_designs = partial(
        pool_clustered_rows,
        by=["g"],
        measures=["x"],
        draw_factor="truth",
        design_factors=["design"],
    )
    assert_allclose(pool_designs(frame).iloc[0, 1:], [x.mean(), sem(x.mean(axis=0))])
    assert_allclose(
        pool_designs(frame.query("truth == 0")).iloc[0, 1:], [x[:, 0].mean(), 0.2 / 3**0.5]
    )
    # One design with many draws, and one with a single, different draw.
    mixed = pd.concat([frame[:8], frame[8:9].assign(truth=99)])
    expected = [(x[0].mean() + x[1, 0]) / 2, np.hypot(sem(x[0]), 0.2) / 2]
    assert_allclose(pool_designs(mixed).iloc[0, 1:], expected)
