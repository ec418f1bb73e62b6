"""Root-mean-square normalisation."""

from mtlcompute._core import Param
from mtlcompute.ops import _rows
from mtlcompute.ops._operands import VECTOR_BYTES, Array, Call


def rms_norm(
    x: Array, weight: Array | None = None, eps: float | Param = 1e-6, *, out: Array | None = None
) -> Array:
    """`x / sqrt(mean(x * x) + eps) * weight` over the last axis."""
    call = Call("rms_norm", out, required=1, x=x, weight=weight)
    x, weight = call.inputs
    if weight is not None and (weight.ndim != 1 or weight.shape != x.shape[-1:]):
        raise call.mismatch("weight must be as long as the last axis of x", x=x, weight=weight)
    if not isinstance(eps, Param) and not call.number("eps", eps) >= 0:
        raise ValueError(f"rms_norm: eps must be at least 0, not {eps}")
    with call:
        if weight is not None and (not weight._is_contiguous or weight._address % VECTOR_BYTES):
            weight = weight.copy()
        _rows.launch(call, weight, weight is not None, eps)
    return call.finish()
