# snakemake --profile profiles/sge
# Grid Engine. Needs the `cluster` extra.
executor: cluster-generic
jobs: 100 # in the queue at once
local-cores: 2
retries: 2 # each with twice the memory and time
latency-wait: 60

# Add your site's queue (-q), and its name for the parallel environment smp. Memory is per core.
cluster-generic-submit-cmd: >-
  qsub -terse -V -cwd -S /bin/sh -m n -j y -o .snakemake/log/ -pe smp {threads}
  -l mem_free=$(({resources.mem_mb} / {threads}))M -l h_rt=$(({resources.runtime} * 60))
# The workflow sets ECOSTUDY_PYTHON to the Python that runs it. Signals are left to the workflow.
cluster-generic-status-cmd: >-
  trap "" INT TERM; "$ECOSTUDY_PYTHON" -P -m ecostudy.engine.schedulers status sge
cluster-generic-cancel-cmd: qdel
