"""Blockwise summaries equal single-pass summaries, and are reproducible byte for byte."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from ecostudy import InputError, load_results, run_study
from ecostudy.engine.design.config import check_config
from ecostudy.engine.results.montecarlo import BOXPLOT_PROBABILITIES, Quantiles
from ecostudy.engine.results.summaries import split_summary_blocks
from tests.support.plugin_sources import SPLIT_PLUGIN, SPLIT_STUDIES, read_parquet_summaries
from tests.support.projects import Project, build_occupancy_study, build_ricker_study


@pytest.fixture
def split_project(project, monkeypatch):
    project.write_file("split.py", SPLIT_PLUGIN)
    monkeypatch.chdir(project.directory)
    return project


@pytest.mark.parametrize(
    ("name", "study"),
    [
        (
            "series",
            build_ricker_study(replicates=700, grid={"model": ["M", "R"], "noise_sd": [0.1, 3]}),
        ),
        ("series", build_ricker_study(replicates=25, grid={"series_length": [10, 12, 14, 16, 18]})),
        ("surveys", build_occupancy_study(replicates=130, intervals=True, grid={"truth": [1, 2]})),
        ("surveys", build_occupancy_study(replicates=25, grid={"truth": [1, 2, 3]})),
        ("surveys", {"replicates": 61}),
        ("plugin", SPLIT_STUDIES["plugin"]),
    ],
)
def test_blockwise_summaries_equal_single_pass_summaries(split_project, name, study):
    split = {**study, "kind": f"split.py:split_{name}"}
    assert len(split_summary_blocks(check_config({"studies": {"s": split}}).experiments["s"])) > 1
    merged, expected = (
        run_study(config, cores=1, progress=False)
        for config in (split, {**study, "kind": f"split.py:{name}"})
    )
    assert list(merged) == list(expected)
    for table in expected:
        actual = merged[table].replace("the study split_", "the study ", regex=True)
        assert_frame_equal(actual, expected[table], rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("count", [150_000, 900_000])
def test_merged_quantiles_equal_those_of_all_the_values(count):
    values = np.random.default_rng(0).lognormal(size=count)
    expected, merged = Quantiles(), Quantiles()
    expected.add(values)
    for block in np.split(values, [10, count // 2, count - 1000]):
        block_quantiles = Quantiles()
        block_quantiles.add(block)
        merged.merge(block_quantiles)
    assert_array_equal(
        merged.at(list(BOXPLOT_PROBABILITIES.values())),
        expected.at(list(BOXPLOT_PROBABILITIES.values())),
    )


@pytest.mark.parametrize(
    ("replicate_count", "setting_count"), [(1, 130), (60, 2), (61, 2), (5000, 3)]
)
def test_blocks_contain_each_data_set_once_and_in_order(
    split_project, replicate_count, setting_count
):
    study = {"kind": "split.py:plugin", "replicates": replicate_count}
    study["grid"] = {"sides": {"first": 1, "last": setting_count}}
    experiment = check_config({"studies": {"s": study}}).experiments["s"]
    experiment = replace(experiment, study=replace(experiment.study, block_size=lambda config: 60))
    actual = [
        (setting, replicate)
        for block in split_summary_blocks(experiment)
        for setting in range(block.first_setting, block.last_setting + 1)
        for replicate in range(block.start, block.stop)
    ]
    assert actual == list(np.ndindex(setting_count, replicate_count))


def test_output_bytes_are_independent_of_jobs_cores_and_shards(split_project, tmp_path):
    studies = {"series": SPLIT_STUDIES["series"]}
    assert "6 of 6 jobs" in split_project.configure(studies).run(cores=1)
    other = Project(tmp_path / "other").configure(studies, shard_seconds=0.0005)
    other.write_file("split.py", SPLIT_PLUGIN)
    other.run()
    assert len(other.get_shard_mtimes()) > 4
    assert (other.read_tables(), read_parquet_summaries(other)) == (
        split_project.read_tables(),
        read_parquet_summaries(split_project),
    )
    assert not list(other.results_directory.glob(".state/partials/*"))
    assert "Nothing to be done" in other.run()
    in_memory = run_study(studies["series"], cores=1, progress=False)
    for name, frame in load_results(other.results_directory)["series"].items():
        assert_frame_equal(frame, in_memory[name], check_exact=True)


def test_a_plugin_may_define_partial_and_combine_or_summarise(split_project):
    options = {"replicates": 50, "figures": "none", "grid": {"sides": [3, 6]}}
    split_project.configure(
        {name: {"kind": f"split.py:custom_{name}", **options} for name in ("stages", "summary")}
    )
    assert "9 of 9 jobs" in split_project.run()
    results = load_results(split_project.results_directory)
    assert results["stages"]["summary"]["rows"].sum() == len(results["stages"].rows())
    assert_frame_equal(results["stages"]["summary"], results["summary"]["summary"])
    with pytest.raises(InputError, match="both `partial` and `combine`"):
        run_study({"kind": "split.py:partial_only"})


def test_the_papers_need_no_partial_jobs():
    studies = {"r": {"kind": "ricker"}, "o": {"kind": "occupancy"}}
    for experiment in check_config({"studies": studies}).experiments.values():
        assert len(split_summary_blocks(experiment)) == 1
