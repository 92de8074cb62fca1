rule write_report:
    input:
        session.report.inputs,
    output:
        mark_for_report(
            session.report,
            [f"{RESULTS}/report.html", f"{RESULTS}/scorecard.csv"],
            category="Report",
        ),
        completion_marker=session.report.path,
    log:
        session.get_log_path(session.report),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=session.build_command("report"),
    shell:
        "{params.command} 2> {log:q}"
