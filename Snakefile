# Run the studies in config/config.yaml, or in the file given to --configfile.

import sys

# An older Python would otherwise stop at a SyntaxError in the package.
if sys.version_info < (3, 15):
    sys.exit("ecostudy needs Python 3.15 or later. Delete .venv and run make again.")

from ecostudy.engine.session import Session

session = Session(workflow)


rule all:
    input:
        # Requesting the shards rebuilds a missing one even if the tables are up to date.
        session.shard_paths,
        session.report.path,
    localrule: True


include: "workflow/rules/common.smk"
include: "workflow/rules/simulate.smk"
include: "workflow/rules/studies.smk"
include: "workflow/rules/ibex.smk"
include: "workflow/rules/report.smk"


onstart:
    session.start_run()


onsuccess:
    session.finish_run()


onerror:
    session.fail_run(log)
