"""PyFR's graphs of kernels and MPI requests, split where a request waits for a kernel."""

from collections import defaultdict
from typing import Any

from pyfr.backends import base
from pyfr.backends.base.kernels import BaseUnorderedMetaKernel

from mtlcompute.pyfr._queue import Entry, Queue


class Graph(base.Graph):
    needs_pdeps = False

    def __init__(self, backend: Any) -> None:
        super().__init__(backend)
        self.klist: list[Any] = []  # where PyFR's Metal kernels add themselves
        self._entries: list[Entry] = []
        self._group: set[Any] = set()  # the latest kernels, of which none needs another
        self._ends: dict[Any, int] = {}

    def add(self, kern: Any, deps: Any = (), pdeps: Any = ()) -> None:
        super().add(kern, deps, pdeps)
        if not self._group.isdisjoint(deps):
            self._group.clear()
        for part in kern.kernels if isinstance(kern, BaseUnorderedMetaKernel) else [kern]:
            self._entries.append((part, bool(self._group)))
            self._group.add(kern)
        self._ends[kern] = len(self._entries)

    def commit(self) -> None:
        super().commit()
        after = defaultdict(list)
        for request, deps in zip(self.mpi_reqs, self.mpi_req_deps, strict=True):
            if deps:
                after[max(self._ends[kernel] for kernel in deps)].append(request)
        # A receive may overwrite what earlier work still reads, so it too starts after a wait.
        if self.mpi_root_reqs:
            after[min(after, default=0)][:0] = self.mpi_root_reqs
        self._stages: list[tuple[list[Entry], list[Any]]] = []
        start = 0
        for end in sorted(after):
            self._stages.append((self._entries[start:end], after[end]))
            start = end
        self._rest = self._entries[start:]

    def run(self, queue: Queue) -> None:
        exchanges = self.backend.exchanges
        for entries, requests in self._stages:
            queue.add(entries)
            queue.wait()
            for request in requests:
                exchanges[request.handle].begin()
            self._startall(requests)
        queue.add(self._rest)
        if self.mpi_reqs:
            queue.submit()  # to run while the messages travel
            self._waitall(self.mpi_reqs)
            for request in self.mpi_reqs:
                exchanges[request.handle].end()
