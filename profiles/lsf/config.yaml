# snakemake --profile profiles/lsf
# LSF 10.1. Needs the `cluster` extra.
executor: cluster-generic
jobs: 100 # in the queue at once
local-cores: 2
retries: 2 # each with twice the memory and time
latency-wait: 60

# Add your site's queue (-q) and project (-P). Without -o, LSF mails a report of every job.
cluster-generic-submit-cmd: >-
  "$ECOSTUDY_PYTHON" -P -m ecostudy.engine.schedulers bsub -o .snakemake/log/lsf-%J.log
  -n {threads} -R "span[hosts=1] rusage[mem={resources.mem_mb}MB]"
  -M {resources.mem_mb}MB -W {resources.runtime}
# The workflow sets ECOSTUDY_PYTHON to the Python that runs it. Signals are left to the workflow.
cluster-generic-status-cmd: >-
  trap "" INT TERM; "$ECOSTUDY_PYTHON" -P -m ecostudy.engine.schedulers status lsf
cluster-generic-cancel-cmd: bkill
