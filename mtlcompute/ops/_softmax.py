"""Softmax."""

from mtlcompute.ops import _rows
from mtlcompute.ops._operands import Array, Call


def softmax(x: Array, *, out: Array | None = None) -> Array:
    """`exp(x) / sum(exp(x))` over the last axis. A row that is all -inf gives zeros."""
    call = Call("softmax", out, x=x)
    with call:
        _rows.launch(call)
    return call.finish()
