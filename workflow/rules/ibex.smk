# Download the ibex census if it is missing, and run the case study.
rule ibex:
    input:
        lambda wildcards: session.list_case_study_markers(),
    localrule: True


# Declared only while a file is missing, so that not even --forceall fetches it again.
for path, label in session.downloads.items():

    rule:
        name:
            f"download_{session.studies[label].rule_suffix}"
        output:
            path,
        log:
            f"{RESULTS}/logs/{label}/download-{session.studies[label].simulation_digest}.log",
        localrule: True
        conda:
            ENVIRONMENT
        params:
            command=session.build_command("download", label),
        shell:
            "{params.command} 2> {log:q}"
