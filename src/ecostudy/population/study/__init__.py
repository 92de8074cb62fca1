"""Corani and Gatto's comparison of model selection criteria."""

from ecostudy.engine.design.study import Study
from ecostudy.population.study.config.settings import (
    PAPER_GRID,
    RickerConfig,
    RickerSetting,
    get_stored_columns,
)

STUDY = Study(
    setting=RickerSetting,
    config=RickerConfig,
    replicates=500,
    grid=PAPER_GRID,
    columns=get_stored_columns,
    batch="ecostudy.population.study.run:simulate_tasks",
    data="ecostudy.population.study.run:replay_replicate",
    partial="ecostudy.population.study.summarise:summarise_block",
    combine="ecostudy.population.study.summarise:combine_blocks",
    block_size=lambda config: 2_000_000,
    present="ecostudy.population.study.report.present:build_presentation",
    summaries=("recognition", "overall", "confusion", "risk", "summary"),
    diagnose="ecostudy.population.study.diagnose:diagnose_series",
    seconds=lambda config, setting: config.estimate_seconds(setting),
    megabytes=lambda config, setting: 100.0,
    fits=lambda config: len(config.candidates),
)
