# snakemake --profile profiles/generic
# SLURM through plain sbatch, and a pattern for other schedulers. Needs the `cluster` extra.
executor: cluster-generic
jobs: 100 # in the queue at once
local-cores: 2
retries: 2 # each with twice the memory and time
latency-wait: 60

# Add your site's partition and account.
cluster-generic-submit-cmd: >-
  sbatch --parsable --output=/dev/null
  --cpus-per-task={threads} --mem={resources.mem_mb} --time={resources.runtime}
# The workflow sets ECOSTUDY_PYTHON to the Python that runs it. Signals are left to the workflow.
cluster-generic-status-cmd: >-
  trap "" INT TERM; "$ECOSTUDY_PYTHON" -P -m ecostudy.engine.schedulers status slurm
cluster-generic-cancel-cmd: scancel
