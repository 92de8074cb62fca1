"""Plan and run the workflow's jobs, and manage a run's output directories."""
