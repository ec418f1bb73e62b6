"""The class that PyFR discovers."""

import functools
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from pyfr.backends import base
from pyfr.backends.metal import provider

from mtlcompute import _core
from mtlcompute._core import Buffer, Device
from mtlcompute._devices import HARDWARE
from mtlcompute._errors import DeviceError
from mtlcompute.pyfr import _matrices, _products, _providers
from mtlcompute.pyfr._compiler import Compiler
from mtlcompute.pyfr._graph import Graph
from mtlcompute.pyfr._queue import Queue

_SECTION = "backend-mtlcompute"


def _open_device(spec: str) -> Device:
    """Unless told otherwise, the ranks on a machine share out its GPUs."""
    if spec or os.environ.get("MTLCOMPUTE_DEVICE"):
        return Device(spec or None)
    for backend in HARDWARE:
        try:
            _core.count_devices(backend)
        except DeviceError:
            continue
        return Device(f"{backend}:local-rank")
    return Device()


class Backend(base.BaseBackend):
    name = "mtlcompute"
    blocks = False
    alignb = 128
    soasz = csubsz = 32

    const_matrix_cls = _matrices.ConstMatrix
    graph_cls = Graph
    matrix_cls = _matrices.Matrix
    matrix_slice_cls = _matrices.MatrixSlice
    view_cls = base.View
    xchg_matrix_cls = _matrices.XchgMatrix
    xchg_view_cls = base.XchgView
    ordered_meta_kernel_cls = provider.MetalOrderedMetaKernel
    unordered_meta_kernel_cls = provider.MetalUnorderedMetaKernel

    def __init__(self, cfg: Any) -> None:
        super().__init__(cfg)
        if self.fpdtype != np.float32:
            raise ValueError(
                "PyFR's Metal kernels are single precision; set precision = single in [backend]"
            )
        # PyFR stores every option that is read, and a restart may be on another machine.
        self.device = _open_device(
            cfg.get(_SECTION, "device") if cfg.hasopt(_SECTION, "device") else ""
        )
        mpi_type = self._choice("mpi-type", "standard", "cuda-aware")
        self.mpi_reaches_device = self.device.info.unified_memory or (
            mpi_type == "cuda-aware" and self.device.backend == "cuda"
        )
        self.exchanges: dict[int, _matrices.Exchange] = {}  # by the handle of the MPI request
        self.queue = Queue(self.device)
        self.compiler = Compiler(self.device)
        self.lookup.dfltpkg = "pyfr.backends.metal.kernels"
        self.lookup.get_template = functools.cache(self.lookup.get_template)

        self.pointwise = _providers.Pointwise(self)
        self._providers = [self.pointwise, _providers.Vectors(self), _providers.Packing(self)]
        products = self._choice("products", "fastest", "gimmik", "dense")
        if products != "dense":
            variants = self._count("gimmik-nkerns", 18, least=1)
            nonzeros = self._count("gimmik-max-nnz", 4096, least=0)
            self._providers.append(_products.Unrolled(self, variants, nonzeros, products))
        self._providers.append(_products.Dense(self))

    def _choice(self, option: str, *choices: str) -> str:
        value: str = self.cfg.get(_SECTION, option, choices[0])
        if value not in choices:
            raise ValueError(
                f"{option} in [{_SECTION}] must be one of {', '.join(choices)}, not {value!r}"
            )
        return value

    def _count(self, option: str, default: int, least: int) -> int:
        value = self.cfg.get(_SECTION, option, str(default))
        if not value.isdecimal() or int(value) < least:
            raise ValueError(
                f"{option} in [{_SECTION}] must be an integer of at least {least}, not {value!r}"
            )
        return int(value)

    def _malloc_impl(self, nbytes: int) -> Buffer:
        self.queue.problem_bytes += nbytes
        # A view passes its whole allocation to a kernel, as floats.
        return self.device.zeros(-(-nbytes // 4), np.float32)

    def run_kernels(self, kernels: Iterable[Any], wait: bool = False) -> None:
        self.queue.add([(kernel, False) for kernel in kernels])
        if wait:
            self.queue.wait()

    def run_graph(self, graph: Graph, wait: bool = False) -> None:
        graph.run(self.queue)
        if wait:
            self.queue.wait()

    def wait(self) -> None:
        self.queue.wait()
