import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "examples"))

# Lets Open MPI start two ranks in a container, as root, and on however few cores.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "MPIEXEC_TIMEOUT": "300",
}


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the slow PyFR cases")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: runs only with --long")
    config.addinivalue_line("filterwarnings", "ignore::DeprecationWarning:pyfr")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("long"):
        pytest.skip("needs --long")


@pytest.fixture
def children(dev, monkeypatch):
    """Sets the environment in which child processes run on `dev`."""
    paths = [str(ROOT), str(ROOT / "examples"), *filter(None, [os.environ.get("PYTHONPATH")])]
    ours = {"MTLCOMPUTE_DEVICE": dev._spec, "PYTHONPATH": os.pathsep.join(paths)}
    for name, value in (OPEN_MPI | ours).items():
        monkeypatch.setenv(name, value)
