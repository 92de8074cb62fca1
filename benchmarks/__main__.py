"""Print a Markdown table of timings. Arguments select groups by substring: `occupancy.grids`."""

import os
import sys

os.environ.update(
    dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
)


def main():
    # Imported here, because NumPy reads the thread limits above when it is first imported.
    from benchmarks import (
        boosting,
        census,
        commands,
        comparison,
        estimates,
        growth,
        nonlinear,
        occupancy,
        reading,
        ricker,
        surveys,
    )

    groups = {
        "surveys.fits": surveys.benchmark_fits,
        "surveys.refits": surveys.benchmark_refits,
        "comparison.models": comparison.benchmark_models,
        "ricker.census": ricker.benchmark_census,
        "census.populations": census.benchmark_populations,
        "ricker.study": ricker.benchmark_study,
        "commands.added_fits": commands.benchmark_added_fits,
        "commands.workflow": commands.benchmark_workflow,
        "commands.analyses": commands.benchmark_analyses,
        "growth.analyses": growth.benchmark_analyses,
        "occupancy.grids": occupancy.benchmark_grids,
        "boosting.stages": boosting.benchmark_stages,
        "boosting.growth": boosting.benchmark_scaling,
        "ricker.kernels": ricker.benchmark_kernels,
        "nonlinear.kernels": nonlinear.benchmark_kernels,
        "occupancy.shapes": occupancy.benchmark_shapes,
        "ricker.shapes": ricker.benchmark_shapes,
        "nonlinear.shapes": nonlinear.benchmark_shapes,
        "nonlinear.optima": nonlinear.benchmark_optima,
        "reading.long_files": reading.benchmark_long_files,
        "estimates.occupancy": estimates.benchmark_occupancy,
        "estimates.subsets": estimates.benchmark_subsets,
        "estimates.ricker": estimates.benchmark_ricker,
    }
    print("| Work | Peer | ecostudy | Peer's time | Ratio | Target | Result | Agreement |")
    print("|---|---|--:|--:|--:|--:|---|---|")
    patterns = sys.argv[1:]
    for name, run_benchmark in groups.items():
        if not patterns or any(pattern in name for pattern in patterns):
            for row in run_benchmark():
                print(f"| {' | '.join(row.format_cells())} |", flush=True)


main()
