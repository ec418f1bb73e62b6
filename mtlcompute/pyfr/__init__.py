"""A PyFR backend, named "mtlcompute", that runs PyFR's Metal kernels on any device."""

import importlib

__all__ = ["register"]

_PYFR_VERSION = "3.1"
_REMEDY = "pip install 'mtlcompute[pyfr]'"


def _load_mpi() -> None:
    try:
        importlib.import_module("mpi4py.MPI")
    except RuntimeError as error:
        raise ImportError(
            "PyFR needs an MPI library, even for one rank, and mpi4py found none; install one, "
            "such as Open MPI (apt-get install openmpi-bin, or brew install open-mpi)"
        ) from error


def register() -> None:
    """Make the backend known to `pyfr.backends.get_backend` and to PyFR's command line.

    Raises ImportError unless PyFR 3.1 is installed.
    """
    try:
        version = importlib.import_module("pyfr").__version__
        if version != _PYFR_VERSION:
            raise ImportError(
                f"mtlcompute.pyfr needs PyFR {_PYFR_VERSION}, as other releases have other backend "
                f"interfaces, but found {version}; run {_REMEDY}"
            )
        _load_mpi()
        # PyFR finds a backend by walking the subclasses of its base class.
        importlib.import_module("mtlcompute.pyfr._backend")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"mtlcompute.pyfr needs PyFR {_PYFR_VERSION} and its dependencies, but there is no "
            f"module '{error.name}'; run {_REMEDY}",
            name=error.name,
        ) from None
