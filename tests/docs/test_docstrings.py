"""Public names have docstrings whose examples run, and functions document every parameter."""

import doctest
import inspect
import re

import pytest

import ecostudy
from ecostudy.report.presentation import Presentation
from tests.support.projects import ROOT

PUBLIC = {name: getattr(ecostudy, name) for name in ecostudy.__all__}
PUBLIC["Presentation"] = Presentation
FUNCTION_NAMES = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]


@pytest.mark.parametrize("name", PUBLIC)
def test_examples_print_what_they_show(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    runner = doctest.DocTestRunner()
    for examples in doctest.DocTestFinder().find(PUBLIC[name], globs={}):
        runner.run(examples)
    assert PUBLIC[name].__doc__
    assert runner.tries or name not in FUNCTION_NAMES
    assert not runner.failures


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_every_parameter_is_documented(name):
    docstring = inspect.getdoc(PUBLIC[name])
    section = docstring.partition("Parameters\n----------\n")[2].partition("\n\nReturns\n")[0]
    entries = re.findall(r"^\w[\w, ]*", section, re.MULTILINE)
    documented = set(re.findall(r"\w+", " ".join(entries)))
    assert documented == set(inspect.signature(PUBLIC[name]).parameters)
