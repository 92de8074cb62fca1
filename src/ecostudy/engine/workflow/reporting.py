"""Write each study's tables and figures, and the run's HTML report."""

import shlex
from collections import defaultdict
from dataclasses import astuple, fields
from pathlib import Path

from pydantic import TypeAdapter
lazy import pandas as pd

from ecostudy.engine.design.fields import check_name
from ecostudy.engine.design.study import Experiment
from ecostudy.engine.plugins.loading import is_reference
from ecostudy.engine.results.failures import get_failures_name
from ecostudy.engine.workflow.plan import get_software_versions
from ecostudy.engine.workflow.run_paths import DEFAULT_CONFIG, RunPaths
from ecostudy.engine.workflow.saved_plan import SavedPlan
from ecostudy.filesystem.atomic import read_frames, read_json, write_csv, write_text
from ecostudy.filesystem.manifest import StagingDirectory
from ecostudy.inputs.yaml_file import format_yaml
from ecostudy.papers.glossary import GLOSSARY
from ecostudy.papers.report_sections import build_paper_sections, build_scorecard_tables
from ecostudy.papers.scorecard import RULE, build_scorecard
from ecostudy.report.html.page import LinkBuilder, NotRunNotice, Report, RunMetadata, render_report
from ecostudy.report.html.section import SavedFigure, Section
from ecostudy.report.presentation import Presentation, Verdict
from ecostudy.report.tables.latex import format_latex
from ecostudy.report.tables.table import Table, format_markdown, tabulate_frame
lazy from ecostudy.report.figures.style import save_figure

_MAX_REASONS = 20


def _write_tables(staging: StagingDirectory, directory: Path, tables: list[Table]) -> None:
    """Stage `tables` as Markdown and LaTeX in `directory`. Tables with one name share a file."""
    texts = defaultdict(list)
    for table in tables:
        for suffix, format_table in (("md", format_markdown), ("tex", format_latex)):
            texts[directory / f"{check_name(table.name)}.{suffix}"].append(format_table(table))
    for path, parts in texts.items():
        write_text(staging.get_path(path), "\n".join(parts))


def _build_reasons_table(failures: pd.DataFrame, summary_name: str) -> Table:
    """Total `failures` over settings, and keep at most `_MAX_REASONS` rows."""
    totals = failures.groupby(["severity", "method", "message"], as_index=False)["count"].sum()
    totals = totals.sort_values(["severity", "count"], ascending=[True, False], kind="stable")
    caption = "Reasons for failures and warnings, with the number of rows over all settings."
    if len(totals) > _MAX_REASONS:
        caption += f" These are the first {_MAX_REASONS} of {len(totals):,}."
    return tabulate_frame("failure_reasons", caption, totals.head(_MAX_REASONS), 3, summary_name)


def write_section(
    staging: StagingDirectory,
    run_paths: RunPaths,
    experiment: Experiment,
    presentation: Presentation,
    summary_names: list[str],
) -> Section:
    """Stage a study's tables and figures, and return its section of the report."""
    label, config = experiment.label, experiment.config
    tables = list(presentation.tables)
    if experiment.study.setting:
        name = get_failures_name(summary_names)
        failures = read_frames(run_paths.get_study_directory(label) / "parquet", [name])[name]
        if len(failures):
            tables.append(_build_reasons_table(failures, name))
    _write_tables(staging, run_paths.get_table_directory(label), tables)
    selected_figures = presentation.figures if config.figures != "none" else []
    figures = {check_name(figure.name): figure for figure in selected_figures}
    for name, figure in figures.items():
        save_figure(figure.draw, staging.get_path(run_paths.figures / label / name))
    return Section(
        label=label,
        title=config.title or label,
        seed=experiment.seed if experiment.study.setting else None,
        is_plugin=is_reference(config.kind) and not config.kind.startswith("ecostudy."),
        summaries=summary_names,
        tables=tables,
        figures=[
            SavedFigure(name, figure.caption, figure.data) for name, figure in figures.items()
        ],
        findings=presentation.findings,
        methods=presentation.methods,
        equations=presentation.equations,
        checks=presentation.checks,
    )


def write_report(staging: StagingDirectory, plan: SavedPlan) -> None:
    """Stage report.html and the scorecard, from the sections in the presentation markers."""
    run_paths, config, studies = plan.run_paths, plan.config, plan.included_studies
    markers = [read_json(Path(study.presentation.path)) for study in studies.values()]
    sections = TypeAdapter(list[Section]).validate_python([marker["section"] for marker in markers])
    addresses = LinkBuilder(run_paths.results, run_paths.figures, list(studies))
    verdicts = build_scorecard(check for section in sections for check in section.checks)
    skipped = {
        label: _describe_skipped_study(plan, label)
        for label in plan.studies
        if label not in studies
    }
    skipped_by_kind = {
        config["studies"][label]["kind"]: notice for label, notice in skipped.items()
    }
    papers = build_paper_sections(verdicts, sections, addresses, skipped_by_kind)
    simulation_digests = {label: study.simulation_digest for label, study in studies.items()}
    report = Report(
        title=config.get("title") or f"ecostudy: {run_paths.name}",
        sections=sections,
        skipped=[
            notice
            for notice in skipped.values()
            if all(notice != paper.missing for paper in papers)
        ],
        papers=papers,
        rule=RULE,
        glossary=GLOSSARY,
        provenance=RunMetadata(
            config["seed"], get_software_versions(), simulation_digests, format_yaml(config)
        ),
        links=addresses,
    )
    write_text(staging.get_path(run_paths.report), render_report(report))
    _write_tables(staging, run_paths.results, build_scorecard_tables(papers))
    frame = pd.DataFrame(map(astuple, verdicts), columns=[field.name for field in fields(Verdict)])
    write_csv(staging.get_path(run_paths.results / "scorecard.csv"), frame)


def _describe_skipped_study(plan: SavedPlan, label: str) -> NotRunNotice:
    """Return the report's notice for a study whose data file is missing."""
    source, study = plan.studies[label].source, plan.config["studies"][label]
    assert source is not None
    config_file = Path(read_json(plan.run_paths.owner)["file"])
    option = (
        "" if config_file == DEFAULT_CONFIG else f" --configfile {shlex.quote(str(config_file))}"
    )
    reason = (
        f"The study needs the data file {source.path}, which was not there. A plain run never uses"
        " the network. The first of these commands downloads the file and runs the study, and the"
        " second adds it to this report."
    )
    return NotRunNotice(
        study.get("title") or label, reason, f"ecostudy run ibex{option}\necostudy run{option}"
    )
