"""Hutchinson and Dietterich's comparison of direct maximisation and EM."""

from ecostudy.engine.design.study import Study
from ecostudy.occupancy.study.config.factors import OccupancySetting
from ecostudy.occupancy.study.config.settings import OccupancyConfig, get_stored_columns

STUDY = Study(
    setting=OccupancySetting,
    config=OccupancyConfig,
    replicates=30,
    columns=get_stored_columns,
    batch="ecostudy.occupancy.study.run:simulate_tasks",
    data="ecostudy.occupancy.study.run:replay_replicate",
    partial="ecostudy.occupancy.study.summary.summarise:summarise_block",
    combine="ecostudy.occupancy.study.summary.summarise:combine_blocks",
    # At least 60, so that the first block holds the 30 training sets of the paper's protocol.
    block_size=lambda config: max(60, 100_000 // len(config.arms)),
    present="ecostudy.occupancy.study.report.present:build_presentation",
    summaries=("summary", "bayes"),
    diagnose="ecostudy.occupancy.study.diagnose:diagnose_fits",
    seconds=lambda config, setting: config.estimate_seconds(setting),
    megabytes=lambda config, setting: config.estimate_megabytes(setting),
    fits=lambda config: len(config.arms),
)
