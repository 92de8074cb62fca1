"""The reasons for a Ricker study's failures and warnings, from the stored columns."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ecostudy.engine.design.study import RowDiagnosis
from ecostudy.engine.results.store import to_numpy
from ecostudy.population.study.config.settings import STATUSES, RickerConfig

_STATUS_MESSAGES = {
    "died out": "the population died out: N fell below 1e-308",
    "overflowed": "the series overflowed: ln N is not finite",
    "failed": "no candidate was chosen: a fit failed, or no eligible candidate had a finite score",
}


def diagnose_series(config: RickerConfig, table: pa.Table) -> Iterator[RowDiagnosis]:
    """Yield a row mask, severity and message for each failure status and for infinite risk."""
    status = to_numpy(table["status"], STATUSES)
    if status.any():
        for label, message in _STATUS_MESSAGES.items():
            yield RowDiagnosis(status == STATUSES.index(label), "failure", message)
    is_unscored = np.isinf(table["risk"].to_numpy())
    yield RowDiagnosis(is_unscored, "warning", "the forecast overflowed, so its risk is infinite")
