"""The reasons for an occupancy study's failures and warnings, from the stored statuses."""

from collections.abc import Iterator

import pyarrow as pa

from ecostudy.engine.design.study import RowDiagnosis
from ecostudy.engine.results.store import to_numpy
from ecostudy.occupancy.model.solvers.bfgs import Status
from ecostudy.occupancy.study.config.settings import NO_DETECTIONS, STATUSES, OccupancyConfig

_NO_DETECTIONS = "the survey has no detections, so occupancy is not identified"
_BOUNDARY = "boundary estimate: a coefficient diverged or reached `bound`; the fit is kept"
_NOT_CONVERGED = "the fit reached the iteration limit without converging, and is kept"
_NOT_FINITE = "the objective or a predicted occupancy probability was not finite"
_NO_AICC = "no subset of the covariates has a finite AICc; there may be too few sites"


def diagnose_fits(config: OccupancyConfig, table: pa.Table) -> Iterator[RowDiagnosis]:
    """Yield a row mask, severity and message for each non-converged status in `table`."""
    status = to_numpy(table["status"], STATUSES)
    if not status.any():
        return
    yield RowDiagnosis(status == NO_DETECTIONS, "excluded", _NO_DETECTIONS)
    yield RowDiagnosis(status == Status.BOUNDARY, "warning", _BOUNDARY)
    method_codes = to_numpy(table["method"], tuple(method.name for method in config.methods))
    for code, method in enumerate(config.methods):
        is_method = method_codes == code
        message = _NO_AICC if method.estimator in ("aicc_best", "aicc_average") else _NOT_FINITE
        yield RowDiagnosis(is_method & (status == Status.FAILED), "failure", message)
        if not method.max_iterations:  # otherwise it is meant to stop early
            yield RowDiagnosis(
                is_method & (status == Status.STOPPED_EARLY), "warning", _NOT_CONVERGED
            )
