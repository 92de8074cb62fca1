"""The signatures and recorded options of `select_model` and `select_models`."""

from dataclasses import fields
from inspect import signature

import pytest

from ecostudy import InputError, select_model, select_models
from ecostudy.population.census.options import CensusOptions
from ecostudy.population.census.pipeline import CensusPipeline
from tests.support.projects import EXAMPLES

FILE = EXAMPLES / "simulated_herds.csv"
OPTION_NAMES = [field.name for field in fields(CensusOptions)]


@pytest.mark.parametrize("function", [select_model, select_models])
def test_the_signature_has_the_type_and_default_of_every_option(function):
    actual = [
        (name, parameter.annotation, parameter.default)
        for name, parameter in signature(function).parameters.items()
        if name not in ("frame", "by")
    ]
    assert actual == [(field.name, field.type, field.default) for field in fields(CensusOptions)]


@pytest.mark.parametrize("function", [select_model, select_models])
def test_every_argument_is_passed_to_the_field_of_its_name(function, monkeypatch):
    def raise_options(frame, options, by=None):
        raise LookupError(vars(options))

    monkeypatch.setattr(CensusPipeline, "from_options", raise_options)
    expected = {name: object() for name in OPTION_NAMES}
    positional = [FILE, "herd"] if function is select_models else [FILE]
    with pytest.raises(LookupError) as error:
        function(*positional, **expected)
    assert error.value.args == (expected,)


def test_the_provenance_records_every_argument_as_passed():
    options = {"covariates": "snow", "criterion": "aicc", "where": {"herd": "north"}}
    single = select_model(FILE, **options).census.provenance.options
    assert list(single) == ["frame", *OPTION_NAMES]
    assert single.items() >= (options | {"frame": str(FILE), "harvest_timing": None}).items()
    multiple = select_models(FILE, "herd", **options)["north"].census.provenance.options
    assert multiple == {**single, "by": "herd"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"threshold_value": 3}, "threshold_value=3 requires .* give `threshold`"),
        ({"harvest_timing": "before-count"}, "harvest_timing='before-count' requires"),
        ({"harvest": ""}, "harvest must name a column, not ''"),
        ({"by": []}, r"by must name a column .* not \[\]"),
    ],
)
def test_an_option_error_names_the_parameter_and_its_value(options, expected):
    with pytest.raises(InputError, match=expected):
        select_models(FILE, **{"by": "herd", **options})
