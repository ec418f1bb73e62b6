"""PyFR's matrices, as views of Buffers."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyfr.backends import base

from mtlcompute._core import Buffer


class _Stored(base.MatrixBase):
    def onalloc(self, basedata: Buffer, offset: int) -> None:
        self.basedata, self.offset = basedata, offset
        self.flat = basedata.view(np.uint8)[offset : offset + self.nbytes].view(self.dtype)
        self.data = self.flat, 0
        # PyFR takes a matrix without this attribute to be allocated.
        if (initial := self.__dict__.pop("_initval")) is not None:
            self._set(initial)

    @property
    def rows(self) -> Buffer:
        return self.flat.reshape(self.nrow, self.leaddim)[:, : self.ncol]

    def _get(self) -> Any:
        self.backend.queue.submit()
        return self._unpack(self.flat.numpy())

    def _set(self, ary: NDArray[Any]) -> None:
        self.backend.queue.submit()
        self.flat[...] = self._pack(ary).reshape(-1)


class Matrix(_Stored, base.Matrix):
    pass


class ConstMatrix(_Stored, base.ConstMatrix):
    pass


class MatrixSlice(base.MatrixSlice):
    @cached_property
    def flat(self) -> Buffer:
        whole: Buffer = self.parent.flat
        return whole[self.ra * self.leaddim + self.ca : self.rb * self.leaddim]

    @property
    def data(self) -> tuple[Buffer, int]:
        return self.flat, 0

    @property
    def rows(self) -> Buffer:
        whole: Buffer = self.parent.rows
        return whole[self.ra : self.rb, self.ca : self.cb]


class Exchange(NamedTuple):
    """The copies around one MPI request, for memory that MPI cannot reach."""

    matrix: "XchgMatrix"
    sends: bool

    def begin(self) -> None:
        if self.sends and self.matrix.hdata is not self.matrix.flat:
            self.matrix.hdata[...] = self.matrix.flat.numpy()

    def end(self) -> None:
        if not self.sends and self.matrix.hdata is not self.matrix.flat:
            self.matrix.flat[...] = self.matrix.hdata


class XchgMatrix(Matrix, base.XchgMatrix):
    @cached_property
    def hdata(self) -> Buffer | NDArray[Any]:
        """What mpi4py is given: the Buffer itself, through DLPack, or a copy on the host."""
        return self.flat if self.backend.mpi_reaches_device else self.flat.numpy()

    def sendreq(self, pid: int, tag: int) -> Any:
        request = super().sendreq(pid, tag)
        self.backend.exchanges[request.handle] = Exchange(self, sends=True)
        return request

    def recvreq(self, pid: int, tag: int) -> Any:
        request = super().recvreq(pid, tag)
        self.backend.exchanges[request.handle] = Exchange(self, sends=False)
        return request
