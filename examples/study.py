"""A whole study as a plug-in: two estimators of abundance from marks and recaptures."""

from pydantic import Field

from ecostudy import Estimand, Setting, Study


class Trapping(Setting):
    population: int = Field(200, ge=1)
    capture_chance: float = Field(0.2, gt=0, lt=1)


def replicate(config, setting, rng):
    """Simulate two trapping occasions, and return a row for each estimator."""
    in_first_sample, in_second_sample = rng.random((2, setting.population)) < setting.capture_chance
    marked_count, caught_count, recaptured_count = (
        int(in_first_sample.sum()),
        int(in_second_sample.sum()),
        int((in_first_sample & in_second_sample).sum()),
    )
    estimates = {
        # Undefined without recaptures; NaN is counted as a failure.
        "Petersen": marked_count * caught_count / recaptured_count
        if recaptured_count
        else float("nan"),
        "Chapman": (marked_count + 1) * (caught_count + 1) / (recaptured_count + 1) - 1,
    }
    return [
        {
            "method": method,
            "estimate": estimate,
            "relative_error": estimate / setting.population - 1,
        }
        for method, estimate in estimates.items()
    ]


mark_recapture = Study(
    setting=Trapping,
    columns={"method": str, "estimate": float, "relative_error": float},
    replicate=replicate,
    estimands=[Estimand("estimate", truth="population")],
)
