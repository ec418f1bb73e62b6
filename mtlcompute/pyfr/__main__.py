"""PyFR's command line, with one more backend: `run -b mtlcompute MESH CONFIG`."""

import contextlib
import importlib
import sys

from mtlcompute.pyfr import register

if __name__ == "__main__":
    with contextlib.suppress(ImportError):  # which register() explains
        importlib.import_module("mpi4py").rc.initialize = False  # PyFR starts MPI itself
    try:
        register()
    except ImportError as error:
        sys.exit(f"error: {error}")
    importlib.import_module("pyfr.__main__").main()
