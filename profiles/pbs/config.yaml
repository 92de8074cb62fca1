# snakemake --profile profiles/pbs
# PBS Professional and OpenPBS. Needs the `cluster` extra.
executor: cluster-generic
jobs: 100 # in the queue at once
local-cores: 2
retries: 2 # each with twice the memory and time
latency-wait: 60

# Add your site's queue (-q) and account (-A).
cluster-generic-submit-cmd: >-
  qsub -V -S /bin/sh -m n -j oe -o .snakemake/log/
  -l select=1:ncpus={threads}:mem={resources.mem_mb}mb -l walltime=$(({resources.runtime} * 60))
# The workflow sets ECOSTUDY_PYTHON to the Python that runs it. Signals are left to the workflow.
cluster-generic-status-cmd: >-
  trap "" INT TERM; "$ECOSTUDY_PYTHON" -P -m ecostudy.engine.schedulers status pbs
cluster-generic-cancel-cmd: qdel
