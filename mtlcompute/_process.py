"""Ties the devices to the life of the process: start, fork and exit."""

import atexit
import os
import sys
from pathlib import Path

from mtlcompute import _core
from mtlcompute._errors import Error, KernelError


def start() -> None:
    headers = Path(__file__).resolve().parent / "include"
    # An empty entry is the working directory, where nobody installs a driver's libraries.
    roots = tuple(os.fsencode(entry) for entry in sys.path if entry and Path(entry).is_absolute())
    _core.configure(os.fsencode(headers), roots)
    atexit.register(_finish_work)
    os.register_at_fork(before=_finish_host_work, after_in_child=_core.after_fork)


def _finish_host_work() -> None:
    """Lets a forked child inherit finished buffers. It cannot use a GPU's anyway."""
    for device in _core.open_devices():
        if device.backend in ("cpu", "check"):
            device._drain()


def _finish_work() -> None:
    for device in _core.open_devices():
        try:
            with device._outside_blocks():
                device.synchronize()
        except KernelError as error:
            print(f"mtlcompute: work failed, and nothing waited for it: {error}", file=sys.stderr)
        except Error:
            continue  # lost to a fork, so the parent reports
