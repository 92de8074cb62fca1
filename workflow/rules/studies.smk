# The same rules for every study, whatever its kind. Each is declared once for each label, because
# the kinds write different files.
for label, study in session.studies.items():

    rule:
        name:
            f"summarise_{study.rule_suffix}"
        input:
            study.summary.inputs,
        output:
            mark_for_report(study.summary, study.tables, category=label, subcategory="Summaries"),
            completion_marker=study.summary.path,
        log:
            session.get_log_path(study.summary, label),
        localrule: study.is_summary_local
        conda:
            ENVIRONMENT
        resources:
            mem_mb=double_on_retry(study.summary, "mem_mb"),
            runtime=double_on_retry(study.summary, "runtime"),
        params:
            command=session.build_command("summarise", label),
        shell:
            "{params.command} 2> {log:q}"

    rule:
        name:
            f"present_{study.rule_suffix}"
        input:
            study.presentation.inputs,
        output:
            mark_for_report(
                study.presentation, study.figures, category=label, subcategory="Figures"
            ),
            completion_marker=study.presentation.path,
        log:
            session.get_log_path(study.presentation, label),
        localrule: True
        conda:
            ENVIRONMENT
        params:
            command=session.build_command("present", label),
        shell:
            "{params.command} 2> {log:q}"
