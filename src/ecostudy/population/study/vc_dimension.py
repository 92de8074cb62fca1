"""Estimate the VC dimension of a built-in or plug-in candidate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
lazy import pandas as pd

from ecostudy.engine.plugins.calls import CallContext, OnError
from ecostudy.engine.plugins.global_generators import preserve_globals
from ecostudy.engine.plugins.loading import is_reference, load_code
from ecostudy.errors import InputError
from ecostudy.numerics.batching import split_batches
from ecostudy.numerics.random_streams import create_rng
from ecostudy.population.model import family
from ecostudy.population.model.candidates import CANDIDATES
from ecostudy.population.model.family import Transitions
from ecostudy.population.model.vc_dimension import (
    TrialDesign,
    VcMeasurement,
    compute_agreement_bound,
)
from ecostudy.population.study.plugins import Candidate, check_candidate, compute_fitted_growth
from ecostudy.typing import Array
from ecostudy.validation import (
    as_list,
    check_choice,
    check_float,
    check_integer,
    check_seed,
    check_string,
)

SIZE_RANGE = (20.0, 200.0)
DEFAULT_TRIALS = 2000
MAX_PARAMETERS = 40
BATCH_NORMALS = 2_000_000
MAX_FAILURE_RATE = 0.1  # of the fits at any one sample size


@dataclass(frozen=True, repr=False)
class VCDimension:
    """The result of `vc_dimension`.

    Attributes
    ----------
    name : str
        The candidate's name.
    parameters : int
        Its declared number of parameters.
    estimate : float
        The VC dimension, calibrated on linear models.
    mcse : float
        The jackknife Monte Carlo standard error of `estimate`.
    raw : float
        The dimension before calibration.
    failed : int
        The number of failed fits, which are excluded from the estimate.
    curve : pandas.DataFrame
        A row for each half sample size `n`, with the mean `agreement` with random labels, its
        standard error `agreement_mcse`, and the `fitted` curve at the raw dimension.

    Examples
    --------
    >>> import ecostudy
    >>> result = ecostudy.vc_dimension("R", trials=100)
    >>> round(result.estimate, 1), result.failed
    (2.0, 0)
    >>> list(result.curve.columns)
    ['n', 'agreement', 'agreement_mcse', 'fitted']
    """

    name: str
    parameters: int
    estimate: float
    mcse: float
    raw: float
    failed: int
    curve: pd.DataFrame = field(compare=False)

    def __repr__(self) -> str:
        failed = f"; {self.failed:,} fits failed" if self.failed else ""
        return (
            f"{self.name}: VC dimension {self.estimate:.2f} (Monte Carlo error {self.mcse:.2f}),"
            f" parameters {self.parameters}{failed}"
        )


@preserve_globals()
def vc_dimension(
    name: str | Candidate,
    *,
    size_range: tuple[float, float] = SIZE_RANGE,
    trials: int = DEFAULT_TRIALS,
    seed: int = 1,
) -> VCDimension:
    """Estimate a candidate's VC dimension by fitting it to random labels.

    Each trial fits the candidate to 2n random inputs with random growths of ±1, for several n. The
    raw dimension is the least-squares fit of the curve in [1]_ to the mean agreement in sign. It is
    then calibrated on linear models, whose dimension is their number of coefficients.

    Parameters
    ----------
    name : str or Candidate
        A built-in candidate's name, a `file.py:name` reference, or an `ecostudy.Candidate`. It may
        have at most 40 parameters.
    size_range : (float, float), default (20, 200)
        The limits of the uniform distribution of N. Covariates are standard normal.
    trials : int, default 2000
        The number of trials, from 100 to 100,000. The Monte Carlo error falls as 1 / √trials.
    seed : int, default 1
        The seed of the random inputs and labels.

    Returns
    -------
    VCDimension
        The estimate with its Monte Carlo standard error, and the curve that it was fitted from.

    Raises
    ------
    InputError
        If an argument is invalid, if more than 10% of the fits at any n fail, or if the dimension
        exceeds that of the largest linear model in the calibration.

    References
    ----------
    .. [1] V. Vapnik, E. Levin and Y. LeCun, "Measuring the VC-dimension of a learning machine",
       Neural Computation 6(5), 851-876, 1994.

    Examples
    --------
    >>> import ecostudy
    >>> ecostudy.vc_dimension("theta_logistic")
    theta_logistic: VC dimension 2.38 (Monte Carlo error 0.01), parameters 3
    """
    limits = [check_float("each end of size_range", limit) for limit in as_list(size_range)]
    if len(limits) != 2 or not 0 <= limits[0] < limits[1]:
        raise InputError(f"size_range must be (low, high) with 0 ≤ low < high, not {size_range!r}")
    target = MeasurementTarget.from_candidate(name)
    design = TrialDesign(target.parameter_count, (limits[0], limits[1]))
    measurement = _measure_dimension(
        target, design, check_integer("trials", trials, 100, 100_000), check_seed(seed)
    )
    return VCDimension(
        name=target.name,
        parameters=target.parameter_count,
        estimate=measurement.estimate,
        mcse=measurement.mcse,
        raw=measurement.raw,
        failed=measurement.failure_count,
        curve=build_curve_table(design, measurement),
    )


@dataclass(frozen=True)
class MeasurementTarget:
    """A built-in or plug-in candidate whose VC dimension is to be measured."""

    name: str
    parameter_count: int
    model: family.ModelSpec | Candidate = field(hash=False)  # a plug-in may not be hashable

    @classmethod
    def from_candidate(cls, candidate: str | Candidate) -> MeasurementTarget:
        """Resolve and validate a built-in name, a `file.py:name` reference or a `Candidate`."""
        model: family.ModelSpec | Candidate
        if isinstance(candidate, Candidate):
            name, model = "the candidate", check_candidate(candidate, "the candidate")
        elif is_reference(check_string("name", candidate)):
            name, model = (
                candidate.rpartition(":")[2],
                check_candidate(load_code(candidate), candidate),
            )
        else:
            name = check_choice("the candidate", candidate, list(CANDIDATES))
            model = CANDIDATES[name]
        if model.parameters > MAX_PARAMETERS:
            raise InputError(
                f"{name} has {model.parameters} parameters; the VC dimension can be measured for"
                f" {MAX_PARAMETERS} at most"
            )
        return cls(name, model.parameters, model)

    def fit_growth(self, data: Transitions, contexts: Sequence[CallContext] = ()) -> Array:
        """Return fitted growth, of shape (series, steps). A plug-in needs one context a series."""
        if isinstance(self.model, Candidate):
            return compute_fitted_growth(self.model, self.name, data, contexts)
        growth = family.fit_candidates([self.model], data).growth
        steps = zip(data.log_size.T, data.covariates.transpose(2, 0, 1), strict=True)
        return np.concatenate(
            [growth(log_size[None], covariates) for log_size, covariates in steps]
        ).T


def _measure_dimension(
    target: MeasurementTarget,
    design: TrialDesign,
    trial_count: int,
    seed: int,
    on_error: OnError = "stop",
) -> VcMeasurement:
    """Run `trial_count` trials of `design`, and estimate the VC dimension of `target`.

    Raises InputError if too many fits fail, or if the estimate exceeds the calibration range.
    """
    rng, chunks = create_rng(seed), []
    for batch in split_batches(trial_count, BATCH_NORMALS // design.normal_count):
        trial_indices = range(batch.start, batch.stop)
        contexts = [CallContext(seed, None, index, on_error) for index in trial_indices]
        fitter = partial(target.fit_growth, contexts=contexts)
        chunks.append(
            design.run_trials(fitter, rng.standard_normal((len(contexts), design.normal_count)))
        )
    measurement = design.estimate_dimension(np.concatenate(chunks))
    failure_rates = measurement.failure_proportion
    if failure_rates.max() > MAX_FAILURE_RATE:
        raise InputError(
            f"the VC dimension of {target.name} cannot be measured: {failure_rates.max():.0%} of"
            f" its fits to {2 * design.half_sample_sizes[failure_rates.argmax()]} random growths"
            " of ±1 failed"
        )
    if not np.isfinite(measurement.estimate + measurement.mcse):
        raise InputError(
            f"the VC dimension of {target.name} is {design.reference_dimensions[-1]} or more, too"
            f" far above its {target.parameter_count} parameters to measure; declare more"
            " parameters"
        )
    return measurement


def build_curve_table(design: TrialDesign, measurement: VcMeasurement) -> pd.DataFrame:
    """Tabulate the mean agreement at each n, with the curve Φ at the raw dimension."""
    return pd.DataFrame(
        {
            "n": design.half_sample_sizes,
            "agreement": measurement.agreement,
            "agreement_mcse": measurement.agreement_mcse,
            "fitted": compute_agreement_bound(design.half_sample_sizes / measurement.raw),
        }
    )


@lru_cache(maxsize=200)
def measure_default_dimension(
    target: MeasurementTarget, on_error: OnError = "stop"
) -> VcMeasurement:
    """Measure `target` with the defaults of `vc_dimension`. The result is cached per process."""
    return _measure_dimension(
        target, TrialDesign(target.parameter_count, SIZE_RANGE), DEFAULT_TRIALS, 1, on_error
    )
