"""`out = alpha * a @ b + beta * out`, for a small operator `a` and a very wide `b`.

Each provider reports a measured time, and PyFR keeps the faster. A time of NaN ends its search.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gimmik import MetalMatMul
from pyfr.backends.base import BaseKernelProvider, NotSuitableError

from mtlcompute import ops
from mtlcompute._core import Buffer
from mtlcompute._devices import traits
from mtlcompute.pyfr import _cpu
from mtlcompute.pyfr._providers import Work
from mtlcompute.pyfr._queue import Launcher, Program, Size

_SECONDS_PER_SAMPLE = 2e-3
_COLUMN_TEST = "if (i < n)"


def _measure(backend: Any, launch: Callable[[], object]) -> float:
    backend.compiler.finish()  # a compiler would take cores from the CPU device
    benchmark = functools.partial(backend.device.benchmark, launch, nwarmup=1)
    estimate = max(benchmark(nbench=1, repeat=1).min, 1e-6)
    calls = min(math.ceil(_SECONDS_PER_SAMPLE / estimate), 20)
    return float(benchmark(nbench=calls, repeat=3).min)


def _check_shapes(a: Any, b: Any, out: Any) -> None:
    if (a.nrow, a.ncol, b.ncol) != (out.nrow, b.nrow, out.ncol):
        shapes = (f"{matrix.nrow}x{matrix.ncol}" for matrix in (a, b, out))
        raise ValueError("cannot multiply {} by {} into {}".format(*shapes))


def _scratch_like(backend: Any, out: Any) -> Buffer:
    """Somewhere for a trial to write, as `out` may already hold the solution."""
    scratch: Buffer = backend.device.zeros((out.nrow, out.leaddim))
    return scratch


def _reindex(source: str, header: str) -> str | None:
    """Puts `header` for the test of the column `i`, which it must define from the thread `run`."""
    position = "uint i [[thread_position_in_grid]]"
    if not source.count(position) == source.count(_COLUMN_TEST) == 1:
        return None
    source = source.replace(position, "uint run [[thread_position_in_grid]]")
    return source.replace(_COLUMN_TEST, header)


def _loop_over_columns(source: str, meta: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Gives each thread a run of columns. An unsigned index under a test does not vectorise."""
    columns = meta["grid"][0]
    length = math.gcd(columns, 32)
    loop = f"for (int i = int(run) * {length}, left = {length}; left > 0; i++, left--)"
    if looped := _reindex(source, loop):
        return looped, {"grid": (columns // length, 1, 1), "threadgroup": _cpu.GROUP}
    return source, meta


def _signed_index(source: str, meta: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """As in GiMMiK's CUDA. An index that may wrap makes each load wait for the last store."""
    return _reindex(source, f"const int i = run; {_COLUMN_TEST}") or source, meta


class Dense(BaseKernelProvider):
    def __init__(self, backend: Any) -> None:
        super().__init__(backend)
        self._times: dict[object, float] = {}

    def mul(self, a: Any, b: Any, out: Any, alpha: float = 1.0, beta: float = 0.0) -> Work:
        _check_shapes(a, b, out)

        def multiply(into: Buffer) -> Callable[[], object]:
            return functools.partial(ops.matmul, a.rows, b.rows, alpha=alpha, beta=beta, out=into)

        key = a.traits, b.traits, out.traits, alpha, beta
        if key not in self._times:
            scratch = _scratch_like(self.backend, out)[:, : out.ncol]
            self._times[key] = _measure(self.backend, multiply(scratch))
        return Work(
            lambda encoder: encoder.call(multiply(out.rows)), mats=[a, b, out], dt=self._times[key]
        )


class _Variant(NamedTuple):
    program: Program
    grid: Size
    group: Size


class Unrolled(BaseKernelProvider):
    """GiMMiK's kernels, in which the operator's entries are constants and its zeros are gone."""

    def __init__(self, backend: Any, max_variants: int, max_nonzeros: int, products: str) -> None:
        super().__init__(backend)
        self._max_variants, self._max_nonzeros = max_variants, max_nonzeros
        self._competes = products == "fastest"
        self._choices: dict[object, tuple[_Variant, float] | None] = {}

    def mul(self, a: Any, b: Any, out: Any, alpha: float = 1.0, beta: float = 0.0) -> Work:
        _check_shapes(a, b, out)
        is_aligned = all(
            "align" in m.tags and m.offset % self.backend.alignb == 0 for m in (b, out)
        )
        key = a.mid, b.traits, out.traits, alpha, beta, is_aligned
        if key not in self._choices:
            variants = self._build(a, b, out, alpha, beta, is_aligned)
            self._choices[key] = self._fastest(variants, b, out) if variants else None
        if (choice := self._choices[key]) is None:
            raise NotSuitableError("GiMMiK needs a constant operator with few non-zeros")
        (program, grid, group), seconds = choice
        return Work(
            lambda encoder: program(encoder, grid, group, b.flat, out.flat),
            mats=[a, b, out],
            dt=seconds if self._competes else math.nan,
        )

    def _build(
        self, a: Any, b: Any, out: Any, alpha: float, beta: float, is_aligned: bool
    ) -> list[_Variant]:
        if "const" not in a.tags or not np.any(operator := alpha * a.get()):
            return []
        generator = MetalMatMul(
            operator,
            beta=beta,
            aligne=self.backend.alignb // b.itemsize if is_aligned else None,
            n=b.ncol,
            ldb=b.leaddim,
            ldc=out.leaddim,
        )
        name = f"gimmik_{a.nrow}x{a.ncol}"
        offers = generator.kernels(a.dtype, kname=name, max_nnz=self._max_nonzeros)
        if traits(self.backend.device).serial_threads:
            # The first two need no barrier. The rest share work within a threadgroup.
            offers = itertools.starmap(_loop_over_columns, itertools.islice(offers, 2))
        elif self.backend.device.backend == "cuda":
            offers = itertools.starmap(_signed_index, offers)
        build = self.backend.compiler.build
        return [
            _Variant(Program(build(name, source).result, ()), meta["grid"], meta["threadgroup"])
            for source, meta in itertools.islice(offers, self._max_variants)
        ]

    def _fastest(self, variants: list[_Variant], b: Any, out: Any) -> tuple[_Variant, float]:
        scratch = _scratch_like(self.backend, out)
        best = variants[0], math.inf
        for variant in variants:
            program, grid, group = variant
            launch = functools.partial(program, Launcher(), grid, group, b.flat, scratch)
            if (seconds := _measure(self.backend, launch)) < self.backend.autotune_ifac * best[1]:
                best = variant, seconds
        return best
