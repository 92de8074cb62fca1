"""Run a study in memory, and inspect the presentation from which its report is built."""

import pandas as pd

from ecostudy import run_study
from ecostudy.engine.design.config import check_config
from ecostudy.engine.plugins.loading import load_code


def run_serially(study):
    return run_study(study, progress=False, cores=1)


def build_presentation(study, results):
    """Return the tables, figures and findings of `study` for its `results`."""
    experiment = check_config({"studies": {"a": study}}).experiments["a"]
    return load_code(experiment.study.present)(experiment.config, dict(results))


def get_presented_table(presentation, name):
    """Return the formatted cells of the table `name` as a data frame."""
    table = next(candidate for candidate in presentation.tables if candidate.name == name)
    return pd.DataFrame(table.rows, columns=table.header)


MARKUP = "<script>alert(1)</script> $\\bad{ & 100%"


def run_and_present(study, modify_summaries=None):
    """Run `study` and return its presentation, after `modify_summaries` edits its summaries."""
    experiment = check_config({"studies": {"a": study}}).experiments["a"]
    summaries = dict(run_study(study, progress=False))
    if modify_summaries:
        modify_summaries(summaries)
    return load_code(experiment.study.present)(experiment.config, summaries)
