"""Turns what PyFR runs between two waits into a replay or two of recorded graphs.

PyFR issues a time step as a dozen or more small graphs and loose kernels, and then waits. They are
held back until that wait, or until a matrix is read or written. The sequence of kernels is then
the key to a graph, which is recorded the first time. PyFR rebinds scalars such as the time before
each use of a kernel, so each use takes a copy of them, and has Params of its own in the graph.

A PyFR kernel describes itself to the command buffer that its `run` is given. Here that is an
`Encoder`: one kind notes the scalars, and the other launches.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from mtlcompute._core import Device, Graph, Kernel, Param

Size = tuple[int, int, int]
Entry = tuple[Any, bool]  # a PyFR kernel, and whether it may overlap the group before it

_PARAM_NAMES = [f"p{number}" for number in range(64)]  # as many as a graph may have
_MAX_PENDING = 256  # keeps the device busy when waits are far apart
_MAX_GRAPHS = 256
_HEAD_START = 8  # kernels
_LARGE_PROBLEM_BYTES = 64 << 20


@dataclass(frozen=True)
class Program:
    """One MSL kernel, and which of its arguments are floating-point scalars."""

    kernel: Callable[[], Kernel]
    scalar_slots: tuple[int, ...]

    def __call__(self, encoder: "Encoder", grid: Size, group: Size, *arguments: Any) -> None:
        encoder.dispatch(self, grid, group, arguments)


class Encoder(Protocol):
    def dispatch(self, program: Program, grid: Size, group: Size, args: Sequence[Any]) -> None: ...
    def call(self, launch: Callable[[], object]) -> None: ...


class _Scalars(list[float]):
    def dispatch(self, program: Program, grid: Size, group: Size, args: Sequence[Any]) -> None:
        for slot in program.scalar_slots:
            self.append(args[slot])

    def call(self, launch: Callable[[], object]) -> None:
        pass


class Launcher:
    """Launches at once. With `names`, a Param stands for each scalar in turn."""

    def __init__(self, names: Iterator[str] | None = None) -> None:
        self._names = names

    def dispatch(self, program: Program, grid: Size, group: Size, args: Sequence[Any]) -> None:
        # PyFR pairs a buffer with an offset, but ours are views that start at the right place.
        values = [arg[0] if isinstance(arg, tuple) else arg for arg in args]
        if self._names:
            for slot in program.scalar_slots:
                values[slot] = Param(next(self._names))
        program.kernel()(*values, threads=grid, group_size=group)

    def call(self, launch: Callable[[], object]) -> None:
        launch()


def _record(device: Device, entries: tuple[Entry, ...]) -> Graph:
    groups: list[list[Any]] = []
    for kernel, overlaps in entries:
        if not (overlaps and groups):
            groups.append([])
        groups[-1].append(kernel)
    fixed, rebound = Launcher(), Launcher(iter(_PARAM_NAMES))
    with device.record() as graph:
        for group in groups:
            with device.concurrent():
                for kernel in group:
                    with device._one_call():
                        kernel.run(rebound if hasattr(kernel, "bind") else fixed)
    return graph


class Queue:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._pending: list[Entry] = []
        self._values: list[float] = []
        self._is_idle = True
        self.problem_bytes = 0
        self._graph_for = functools.lru_cache(_MAX_GRAPHS)(functools.partial(_record, device))

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if hasattr(entry[0], "bind"):
                scalars = _Scalars()
                entry[0].run(scalars)
                if len(self._values) + len(scalars) > len(_PARAM_NAMES):
                    self.submit()
                self._values += scalars
            self._pending.append(entry)
        # A large problem's first kernels run while the host issues the rest. On a small one that
        # would cost more, in a second replay, than it hides.
        starts_early = self._is_idle and self.problem_bytes >= _LARGE_PROBLEM_BYTES
        if len(self._pending) >= (_HEAD_START if starts_early else _MAX_PENDING):
            self.submit()

    def submit(self) -> None:
        if self._pending:
            entries, self._pending = tuple(self._pending), []
            values, self._values = self._values, []
            params: dict[str, Any] = dict(zip(_PARAM_NAMES, values, strict=False))
            self._graph_for(entries).run(**params)
            self._is_idle = False

    def wait(self) -> None:
        self.submit()
        self._device.synchronize()
        self._is_idle = True
