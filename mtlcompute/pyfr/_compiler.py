"""Builds kernels in the background, while PyFR goes on generating more."""

import os
import re
from concurrent import futures

from mtlcompute._core import Device, Kernel

_SIGNATURE = re.compile(r"\bkernel\s+void\s+\w+\s*\([^)]*\)")
_POINTER = re.compile(r"\*(?=\s*\w+\s*[,)])")


def _promise_no_aliasing(source: str) -> str:
    """PyFR and GiMMiK make this promise of the same kernels in every language but MSL."""
    return _SIGNATURE.sub(lambda found: _POINTER.sub("* __restrict", found[0]), source)


class Compiler:
    def __init__(self, device: Device) -> None:
        self._device = device
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._pool = futures.ThreadPoolExecutor(cores, "mtlcompute.pyfr")
        self._builds: dict[tuple[str, str], futures.Future[Kernel]] = {}

    def build(self, name: str, source: str) -> futures.Future[Kernel]:
        if (name, source) not in self._builds:
            text = source if self._device.backend == "metal" else _promise_no_aliasing(source)
            self._builds[name, source] = self._pool.submit(self._device.kernel, text, name)
        return self._builds[name, source]

    def finish(self) -> None:
        futures.wait(self._builds.values())
