"""Every kernel but matrix products: PyFR's Metal providers, less their calls to Metal."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyfr.backends.metal.blasext import MetalBlasExtKernels
from pyfr.backends.metal.packing import MetalPackingKernels
from pyfr.backends.metal.provider import MetalKernel, MetalPointwiseKernelProvider

from mtlcompute._core import Buffer
from mtlcompute._devices import traits
from mtlcompute.pyfr import _cpu
from mtlcompute.pyfr._queue import Encoder, Program, Size

_REDUCTION_GROUP = 128


class Work(MetalKernel):
    """A PyFR kernel from a function that describes it to an Encoder."""

    def __init__(self, encode: Callable[[Encoder], object], **details: Any) -> None:
        super().__init__(**details)
        self.run = encode


class _Builder:
    backend: Any

    def _build_kernel(self, name: str, src: str, *types: Any) -> Any:
        """PyFR passes the arguments' types, and sometimes their names."""
        scalars = tuple(slot for slot, kind in enumerate(types[0]) if kind == np.float32)
        return Program(self.backend.compiler.build(name, src).result, scalars)


class Pointwise(_Builder, MetalPointwiseKernelProvider):
    def __init__(self, backend: Any) -> None:
        super().__init__(backend)
        self._is_for_cpu = traits(backend.device).serial_threads
        if self._is_for_cpu:
            self.kernel_generator_cls = _cpu.Generator

    def _instantiate_kernel(self, dims: Sequence[int], fun: Program, *arguments: Any) -> Any:
        if not self._is_for_cpu or len(dims) == 1:
            return super()._instantiate_kernel(dims, fun, *arguments)
        points, elements = dims
        grid = -(-elements // self.backend.soasz), points, 1

        def on_our_grid(encoder: Encoder, _grid: Size, _group: Size, *values: Any) -> None:
            fun(encoder, grid, _cpu.GROUP, *values)

        return super()._instantiate_kernel(dims, on_our_grid, *arguments)


class _Reduction(MetalKernel):
    """Leaves one partial result for each variable and threadgroup, which the host combines."""

    def __init__(
        self, program: Program, partials: Buffer, matrices: list[Any], is_maximum: bool
    ) -> None:
        super().__init__(mats=matrices)
        self._program, self._partials, self._is_maximum = program, partials, is_maximum
        self._factors: tuple[float, ...] = ()

    def bind(self, *factors: float) -> None:
        self._factors = factors

    def run(self, encoder: Encoder) -> None:
        first = self.mats[0]
        variables, groups = self._partials.shape
        self._program(
            encoder,
            (groups * _REDUCTION_GROUP, variables, 1),
            (_REDUCTION_GROUP, 1, 1),
            *(first.nrow, first.ioshape[-1], first.leaddim, self._partials),
            *(matrix.flat for matrix in self.mats),
            *self._factors,
        )

    @property
    def retval(self) -> NDArray[Any]:
        self.mats[0].backend.queue.submit()
        combine = np.maximum if self._is_maximum else np.add
        return np.asarray(combine.reduce(self._partials.numpy(), axis=1))


def _require_alike(*matrices: Any) -> None:
    if len({matrix.traits for matrix in matrices}) > 1:
        raise ValueError("the matrices must have one shape and type")


class Vectors(_Builder, MetalBlasExtKernels):
    def _build_kernel(self, name: str, src: str, *types: Any) -> Any:
        if name != "axnpby" or not traits(self.backend.device).serial_threads:
            return super()._build_kernel(name, src, *types)
        program = super()._build_kernel(name, _cpu.loop_in_axnpby(src), *types)

        def on_our_grid(encoder: Encoder, grid: Size, _group: Size, *values: Any) -> None:
            program(encoder, (-(-grid[0] // self.backend.soasz), *grid[1:]), _cpu.GROUP, *values)

        return on_our_grid

    def copy(self, dst: Any, src: Any) -> Work:
        _require_alike(dst, src)

        def launch() -> None:
            dst.rows[...] = src.rows

        return Work(lambda encoder: encoder.call(launch), mats=[dst, src])

    def reduction(self, *rs: Any, method: str, norm: str, dt_mat: Any = None) -> _Reduction:
        _require_alike(*rs)
        _, variables, elements = rs[0].ioshape
        is_residual = method == "resid"
        matrices = [*rs, dt_mat] if is_residual and dt_mat else list(rs)
        source = self.backend.lookup.get_template("reduction").render(
            method=method,
            norm=norm,
            ncola=variables,
            blocksz=_REDUCTION_GROUP,
            dt_type="matrix" if dt_mat else "scalar",
        )
        kinds = [None] * (4 + len(matrices)) + [np.float32] * (1 if is_residual else 2)
        partials = self.backend.device.zeros((variables, -(-elements // _REDUCTION_GROUP)))
        program = self._build_kernel("reduction", source, kinds)
        return _Reduction(program, partials, matrices, is_maximum=norm == "uniform")


class Packing(_Builder, MetalPackingKernels):
    """Gathers and scatters views. Any copy to or from the host belongs to the MPI request."""

    def _move(self, direction: str, exchanged: Any) -> Work:
        matrix, view = self._extract_args(exchanged)
        if view is None:
            return Work(lambda encoder: None, mats=[exchanged])
        program, arguments = self._packing_kern(direction, view, matrix)
        return Work(lambda encoder: program(encoder, *arguments), mats=[exchanged])

    def pack(self, xmv: Any) -> Work:
        return self._move("pack", xmv)

    def unpack(self, xmv: Any) -> Work:
        return self._move("unpack", xmv)
