"""Gives the C types their methods that are not hot, which are written in Python."""

from mtlcompute import _compiling, _creation, _devices, _interop, _timing, _tuning
from mtlcompute._core import Buffer, Device

_METHODS: dict[type, dict[str, object]] = {
    Device: {
        "array": _creation.array,
        "autotune": _tuning.autotune,
        "benchmark": _timing.benchmark,
        "compile": _compiling.compile,
        "empty_like": _creation.empty_like,
        "full": _creation.full,
        "info": property(_devices.info),
        "kernel": _compiling.kernel,
        "memory": _devices.memory,
        "pointwise": _compiling.pointwise,
        "record": _timing.record,
        "wrap": _interop.wrap,
        "zeros": _creation.zeros,
        "zeros_like": _creation.zeros_like,
    },
    Buffer: {
        "__cuda_array_interface__": property(_interop.cuda_array_interface),
        "__dlpack__": _interop.dlpack,
        "__dlpack_device__": _interop.dlpack_device,
    },
}


def attach() -> None:
    for owner, methods in _METHODS.items():
        for name, method in methods.items():
            setattr(owner, name, method)
