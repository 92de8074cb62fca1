import os

import pytest

from tests.support.projects import Project

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# As in this process, a warning is an error in every command that the tests run. Snakemake leaves
# files open, which Python reports only on request.
os.environ["PYTHONWARNINGS"] = "error,ignore::ResourceWarning"
SLOW_DIRECTORIES = {"integration", "docs", "statistical"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in SLOW_DIRECTORIES:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "Écologie d'été 2")
