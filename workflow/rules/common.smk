RESULTS = session.run_paths.results
# The software that the jobs need. They run in the environment that planned the run, whose library
# versions are in the shards' names, so Snakemake is never given a second one to build.
ENVIRONMENT = None if session.deploys_conda else "../../environment.yml"


# Passes the path and hash of the saved plan to cluster jobs.
envvars:
    *session.job_variables,


# Returns a resource function that doubles the step's `resource` at each retry. `step` is a step of
# the plan, or a function that finds one from the wildcards.
def double_on_retry(step, resource):
    def get_resource(wildcards, attempt):
        job_step = step(wildcards) if callable(step) else step
        return getattr(job_step, resource) * 2 ** (attempt - 1)

    return get_resource


# Returns the declared outputs among `paths`, marked for inclusion in `snakemake --report`.
def mark_for_report(step, paths, **report_options):
    return [report(path, **report_options) for path in session.select_declared_outputs(step, paths)]
