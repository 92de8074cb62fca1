"""`python -m calibration [GROUP ...]` prints the table, and exits with status 1 if a row fails."""

import sys

from joblib import Parallel, delayed
from tabulate import tabulate

from calibration import censuses, flexible, nonlinear, studies, surveys

GROUPS = {
    "surveys": surveys.TASKS,
    "censuses": censuses.TASKS,
    "flexible": flexible.TASKS,
    "nonlinear": nonlinear.TASKS,
    "studies": studies.TASKS,
    "scorecard": studies.SCORECARD_TASKS,
}
HEADER = ["Quantity", "Design", "Standard", "Value", "Not reported", "Result"]


def main(group_names):
    """Run the tasks of `group_names`, or of all groups, in parallel and print their results."""
    if unknown := set(group_names) - set(GROUPS):
        sys.exit(f"unknown group {unknown.pop()!r}; choose from {', '.join(GROUPS)}")
    tasks = [task for name in group_names or GROUPS for task in GROUPS[name]]
    results = [
        result
        for task_results in Parallel(-1)(delayed(task)(1.0) for task in tasks)
        for result in task_results
    ]
    quantities = list(dict.fromkeys(result.quantity for result in results))
    results.sort(key=lambda result: quantities.index(result.quantity))
    print(
        tabulate(
            [result.format_cells() for result in results], HEADER, "github", disable_numparse=True
        )
    )
    sys.exit(not all(result.is_acceptable for result in results))


main(sys.argv[1:])
