rule simulate:
    output:
        f"{RESULTS}/shards/{{label}}/{{shard,[0-9a-f-]+}}.parquet",
    log:
        f"{RESULTS}/logs/{{label}}/simulate-{{shard}}.log",
    conda:
        ENVIRONMENT
    threads: lambda wildcards: session.get_shard_step(wildcards).threads
    resources:
        mem_mb=double_on_retry(session.get_shard_step, "mem_mb"),
        runtime=double_on_retry(session.get_shard_step, "runtime"),
    params:
        command=session.build_command("simulate"),
    shell:
        "{params.command} {wildcards.label:q} {wildcards.shard} {threads} 2> {log:q}"


# Only a study of more than one block has these jobs.
rule partial_summary:
    input:
        lambda wildcards: session.get_partial_step(wildcards).inputs,
    output:
        temp(f"{session.run_paths.partials}/{{part,[0-9a-f-]+}}"),
    log:
        f"{RESULTS}/logs/partial-{{part}}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=double_on_retry(session.get_partial_step, "mem_mb"),
        runtime=double_on_retry(session.get_partial_step, "runtime"),
    params:
        command=session.build_command("partial"),
        label=session.get_partial_label,
    shell:
        "{params.command} {params.label:q} {wildcards.part} 2> {log:q}"
