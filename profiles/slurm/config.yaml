# snakemake --profile profiles/slurm
# Needs the `slurm` extra. Each job's memory, time and threads come from the size of its shard.
executor: slurm
jobs: 100 # in the queue at once
local-cores: 2 # for tables, figures and the report, which stay on the submitting node
retries: 2 # each with twice the memory and time
latency-wait: 60

# Your site's settings.
# default-resources:
#   slurm_account: my_account
#   slurm_partition: my_partition

# The default, sacct, hangs on a cluster without job accounting. A job that squeue no longer
# lists counts as successful if its output exists.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
