"""Random tensors in ggml's storage formats, and their values, decoded here with NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from conformance.cases import Array, Inputs, bfloat16, wide

PLAIN = {"f32": np.float32, "f16": np.float16, "bf16": bfloat16}


@dataclass(frozen=True)
class Format:
    block: int  # elements
    layout: list[tuple[str, str]]
    decode: Callable[[Array], Array]  # from n blocks to (n, block) values
    scale: float  # of `d`, so that the values are near 1


def _fields(data: Array, bits: int, run: int) -> Array:
    """Unpack runs of `run` bytes: the lowest field of each byte of a run, then the next."""
    runs = data.reshape(len(data), -1, 1, run).astype(int)
    shifts = np.arange(0, 8, bits).reshape(-1, 1)
    return np.asarray(runs >> shifts & (1 << bits) - 1).reshape(len(data), -1)


def _factor(blocks: Array, name: str = "d") -> Array:
    return wide(blocks[name])[:, None]


def _nibbles(blocks: Array) -> Array:
    return _fields(blocks["qs"], 4, 16)


def _five_bits(blocks: Array) -> Array:
    return np.asarray(_nibbles(blocks) + 16 * _fields(blocks["qh"], 1, 1))


def _q2_k(blocks: Array) -> Array:
    scales, offsets = np.split(_fields(blocks["scales"], 4, 16).repeat(16, 1), 2, 1)
    steps = _fields(blocks["qs"], 2, 32)
    return np.asarray(_factor(blocks) * scales * steps - _factor(blocks, "m") * offsets)


def _with_six_bit_scales(blocks: Array, steps: Array) -> Array:
    first, second, rest = np.split(blocks["scales"].astype(int), 3, 1)
    scales = np.hstack([first & 63, rest & 15 | first >> 6 << 4]).repeat(32, 1)
    offsets = np.hstack([second & 63, rest >> 4 | second >> 6 << 4]).repeat(32, 1)
    return np.asarray(_factor(blocks) * scales * steps - _factor(blocks, "m") * offsets)


def _q4_k(blocks: Array) -> Array:
    return _with_six_bit_scales(blocks, _fields(blocks["qs"], 4, 32))


def _q5_k(blocks: Array) -> Array:
    steps = _fields(blocks["qs"], 4, 32) + 16 * _fields(blocks["qh"], 1, 32)
    return _with_six_bit_scales(blocks, steps)


def _q6_k(blocks: Array) -> Array:
    steps = _fields(blocks["qs"], 4, 64) + 16 * _fields(blocks["qh"], 2, 32) - 32
    return np.asarray(_factor(blocks) * blocks["scales"].repeat(16, 1) * steps)


_D, _M = ("d", "f2"), ("m", "f2")
QUANTISED = {
    "q4_0": Format(32, [_D, ("qs", "16u1")], lambda b: _factor(b) * (_nibbles(b) - 8), 2**-3),
    "q4_1": Format(
        32, [_D, _M, ("qs", "16u1")], lambda b: _factor(b) * _nibbles(b) + _factor(b, "m"), 2**-3
    ),
    "q5_0": Format(
        32, [_D, ("qh", "4u1"), ("qs", "16u1")], lambda b: _factor(b) * (_five_bits(b) - 16), 2**-4
    ),
    "q5_1": Format(
        32,
        [_D, _M, ("qh", "4u1"), ("qs", "16u1")],
        lambda b: _factor(b) * _five_bits(b) + _factor(b, "m"),
        2**-4,
    ),
    "q8_0": Format(32, [_D, ("qs", "32i1")], lambda b: _factor(b) * b["qs"], 2**-7),
    "q2_K": Format(256, [("scales", "16u1"), ("qs", "64u1"), _D, _M], _q2_k, 2**-4),
    "q4_K": Format(256, [_D, _M, ("scales", "12u1"), ("qs", "128u1")], _q4_k, 2**-8),
    "q5_K": Format(
        256, [_D, _M, ("scales", "12u1"), ("qh", "32u1"), ("qs", "128u1")], _q5_k, 2**-8
    ),
    "q6_K": Format(256, [("qs", "128u1"), ("qh", "64u1"), ("scales", "16i1"), _D], _q6_k, 2**-10),
}


def random(inputs: Inputs, kind: str, shape: tuple[int, ...]) -> tuple[Array, int, Array]:
    """The stored items, the elements in each item, and the values."""
    if kind in PLAIN:
        array = inputs.normal(shape, PLAIN[kind])
        return array, 1, wide(array)
    format = QUANTISED[kind]
    dtype, count = np.dtype(format.layout), np.prod(shape) // format.block
    blocks = inputs.rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    for name in [field[0] for field in format.layout if field in (_D, _M)]:
        # Few significant bits, because some kernels divide a scale as a half.
        blocks[name] = inputs.rng.integers(-16, 17, count) / 8 * format.scale
    return blocks.reshape(*shape[:-1], -1), format.block, format.decode(blocks).reshape(shape)
