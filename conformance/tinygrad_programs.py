"""Tensor programs for tinygrad to render as MSL, each beside its meaning in NumPy."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

import mtlcompute as mc
from conformance import tinygrad_device
from conformance.cases import (
    Array,
    Case,
    Inputs,
    Mismatch,
    attention,
    bfloat16,
    compare,
    softmax,
    wide,
)

QUICK_STRIDE = 13
SMOOTH = ["exp", "exp2", "sin", "cos", "tanh", "sinh", "cosh", "atan", "asinh"]
Function = Callable[..., Any]


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    dtype: DTypeLike
    low: float
    high: float


@dataclass(frozen=True)
class Program:
    name: str
    inputs: list[Input]
    tinygrad: Function
    numpy: Function | None = None  # None where the same Python serves both
    tensor_cores: bool = False


def real(*shape: int, dtype: DTypeLike = np.float32, low: float = -2, high: float = 2) -> Input:
    return Input(shape, dtype, low, high)


def whole(*shape: int, dtype: DTypeLike = np.int32, low: int = -100, high: int = 100) -> Input:
    return Input(shape, dtype, low, high)


def _call(method: str, *arguments: object, **named: object) -> Function:
    return lambda x, *others: getattr(x, method)(*others, *arguments, **named)


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _gelu(x: Array) -> Any:
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def _standardise(x: Array, axis: int | tuple[int, ...] = -1) -> Any:
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def _windows(x: Array, size: int, stride: int = 1, padding: int = 0) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def _convolve(x: Array, w: Array, stride: int = 1, padding: int = 0) -> Any:
    return np.einsum("nchwij,ocij->nohw", _windows(x, w.shape[-1], stride, padding), w)


def _unary() -> Iterator[Program]:
    anywhere: dict[str, Function] = {
        name: getattr(np, name) for name in [*SMOOTH, "abs", "sign", "floor", "ceil", "trunc"]
    }
    anywhere |= {
        "round": np.round,
        "sigmoid": _sigmoid,
        "gelu": _gelu,
        "erf": np.vectorize(math.erf),
        "relu": lambda x: np.maximum(x, 0),
        "silu": lambda x: x * _sigmoid(x),
        "softplus": lambda x: np.logaddexp(x, 0),
        "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
        "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    }
    positive: dict[str, Function] = {"log": np.log, "log2": np.log2, "sqrt": np.sqrt}
    positive |= {"rsqrt": lambda x: x**-0.5, "reciprocal": np.reciprocal}
    shapes = [(1000,), (45, 65), (64, 64), (3, 5, 7)]  # each gets its own vector width and grid
    for i, (name, function) in enumerate((anywhere | positive).items()):
        x = real(*shapes[i % len(shapes)], low=0.1 if name in positive else -3, high=3)
        yield Program(name, [x], _call(name), function)
    for dtype in (np.float16, bfloat16):
        for name in ("exp2", "sqrt", "log2", "sin", "sigmoid"):
            x, label = real(24, 36, dtype=dtype, low=0.1), f"{name} {np.dtype(dtype)}"
            yield Program(label, [x], _call(name), (anywhere | positive)[name])


def _binary() -> Iterator[Program]:
    for dtype in (np.float32, np.float16, bfloat16):
        pair, kind = [real(33, 48, dtype=dtype), real(48, dtype=dtype, low=0.5)], np.dtype(dtype)
        yield Program(f"arithmetic {kind}", pair, lambda x, y: x * y + x / y - 1.5)
        yield Program(f"maximum {kind}", pair, _call("maximum"), np.maximum)
        yield Program(f"less {kind}", pair, lambda x, y: x < y)
        yield Program(
            f"where {kind}",
            pair,
            lambda x, y: (x > 0).where(x, y),
            lambda x, y: np.where(x > 0, x, y),
        )
    yield Program("power", [real(500, low=0.2), real(500)], lambda x, y: x**y)
    yield Program("outer sum", [real(37, 1), real(1, 52)], lambda x, y: x + y)
    yield Program("clip", [real(999)], lambda x: x.clip(-0.5, 1))
    for integer in (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64):
        kind, low = np.dtype(integer), max(np.iinfo(integer).min, -100)
        pair = [whole(20, 24, dtype=integer, low=low), whole(24, dtype=integer, low=1, high=9)]
        yield Program(f"divide {kind}", pair, lambda x, y: x // y + x % y)
        yield Program(f"bits {kind}", pair, lambda x, y: (x & y) ^ (~x >> 2) | (y << 3))
    large = whole(300, dtype=np.uint64, low=0, high=2**62)
    yield Program("wrapping uint64", [large, large], lambda x, y: x * y + (x >> 33))
    yield Program("logic", [real(400), real(400)], lambda x, y: (x > 0) & (y < 1) | (x == y))


def _conversions() -> Iterator[Program]:
    for source, target in [
        (np.float32, "float16"),
        (np.float32, "bfloat16"),
        (np.float32, "int32"),
        (np.float16, "int8"),
        (bfloat16, "float32"),
        (np.int64, "float32"),
        (np.int32, "uint8"),
        (np.int16, "bool"),
    ]:
        x = real(16, 28, dtype=source, low=-100, high=100)
        name = f"cast {np.dtype(source)} to {target}"
        yield Program(name, [x], _call("cast", target), lambda x, to=target: wide(x.astype(to)))
    yield Program(
        "bitcast",
        [real(256)],
        lambda x: x.bitcast("uint32") >> 23,
        lambda x: x.astype(np.float32).view(np.uint32) >> 23,
    )


def _reductions() -> Iterator[Program]:
    shapes = [((4096,), 0), ((37, 256), 1), ((256, 37), 0), ((6, 50, 7), 1)]
    for name in ("sum", "max", "mean", "argmax"):
        for shape, axis in shapes:
            x = real(*shape, low=-1)
            yield Program(f"{name} {shape} over {axis}", [x], _call(name, axis))
    x = real(24, 160)
    yield Program("min", [x], _call("min", 1))
    yield Program("argmin", [x], _call("argmin", 0))
    yield Program("prod", [real(9, 32, low=0.5, high=1.5)], _call("prod", 1))
    yield Program("var", [x], _call("var", 1), _call("var", 1, ddof=1))
    yield Program("std", [x], _call("std", 0), _call("std", 0, ddof=1))
    yield Program("any", [x], lambda x: (x > 1.98).any(1))
    yield Program("all", [x], lambda x: (x > -1.98).all(1))
    yield Program("logsumexp", [x], _call("logsumexp", 1), lambda x: np.log(np.exp(x).sum(1)))
    for dtype in (np.float16, bfloat16, np.int32, np.int64):
        yield Program(f"sum {np.dtype(dtype)}", [real(12, 512, dtype=dtype)], _call("sum", 1))
    yield Program("cumsum", [real(5, 100)], _call("cumsum", 1))
    yield Program("cumsum, long", [whole(3000)], _call("cumsum", 0))
    yield Program("cumprod", [real(20, 6, low=0.5)], _call("cumprod", 0))
    yield Program("sort", [real(3, 8)], lambda x: x.sort()[0], np.sort)


def _movement() -> Iterator[Program]:
    x = real(30, 44)
    yield Program("transpose", [x], lambda x: x.T + 1)
    yield Program(
        "permute", [real(4, 6, 10)], _call("permute", 2, 0, 1), _call("transpose", 2, 0, 1)
    )
    yield Program("strided slice", [x], lambda x: x[3:-2:2, ::-3] * 2)
    yield Program("stencil", [x], lambda x: x[2:, 1:-1] + x[:-2, 1:-1] - 2 * x[1:-1, 2:])
    widths = ((1, 2), (3, 0))
    yield Program("pad", [x], _call("pad", widths), lambda x: np.pad(x, widths))
    yield Program(
        "reflect", [x], _call("pad", widths, "reflect"), lambda x: np.pad(x, widths, "reflect")
    )
    yield Program("cat", [x, real(30, 5)], _call("cat", dim=1), lambda x, y: np.hstack([x, y]))
    yield Program("tile", [real(5, 7)], _call("repeat", 3, 2), lambda x: np.tile(x, (3, 2)))
    yield Program("roll", [x], _call("roll", 5, 1), lambda x: np.roll(x, 5, 1))
    yield Program("triu", [x], _call("triu", 2), lambda x: np.triu(x, 2))
    index = whole(17, low=0, high=30)
    yield Program("gather", [x, index], lambda x, i: x[i])
    yield Program("one hot", [index], lambda i: i.one_hot(30).float(), lambda i: np.eye(30)[i])


def _matmuls() -> Iterator[Program]:
    for dtype in (np.float32, np.float16, bfloat16):
        kind = np.dtype(dtype)
        for m, k, n in [(8, 8, 8), (64, 64, 64), (40, 136, 96)]:
            pair = [real(m, k, dtype=dtype), real(k, n, dtype=dtype)]
            name = f"tensor-core matmul {m}x{k}x{n} {kind}"
            yield Program(name, pair, _call("matmul"), np.matmul, tensor_cores=True)
        yield Program(
            f"tensor-core batches, transposed, with relu, {kind}",
            [real(3, 32, 48, dtype=dtype), real(3, 24, 48, dtype=dtype)],
            lambda x, y: (x @ y.transpose(1, 2)).relu(),
            lambda x, y: np.maximum(x @ y.mT, 0),
            tensor_cores=True,
        )
        pair = [real(17, 33, dtype=dtype), real(33, 9, dtype=dtype)]
        yield Program(f"odd matmul {kind}", pair, _call("matmul"), np.matmul)
    yield Program("vector-matrix", [real(1, 512), real(512, 128)], lambda x, y: x @ y)
    yield Program("matrix-vector", [real(128, 512), real(512)], lambda x, y: x @ y)
    yield Program("integer matmul", [whole(16, 32), whole(32, 24)], lambda x, y: x @ y)


def _layers() -> Iterator[Program]:
    x, image = real(20, 192), real(2, 4, 14, 14)
    yield Program("softmax", [x], _call("softmax"), softmax)
    yield Program("log softmax", [x], _call("log_softmax", 0), lambda x: np.log(softmax(x, 0)))
    yield Program("layer norm", [x], _call("layernorm"), _standardise)
    yield Program(
        "instance norm", [image], _call("layernorm", (2, 3)), lambda x: _standardise(x, (2, 3))
    )
    for size, stride, padding in [(1, 1, 0), (3, 1, 1), (5, 2, 2)]:
        yield Program(
            f"convolution {size}x{size}",
            [image, real(8, 4, size, size)],
            _call("conv2d", stride=stride, padding=padding),
            functools.partial(_convolve, stride=stride, padding=padding),
        )
    yield Program("max pool", [image], _call("max_pool2d"), lambda x: _windows(x, 2, 2).max((4, 5)))
    yield Program(
        "mean pool", [image], _call("avg_pool2d", 3, 1), lambda x: _windows(x, 3).mean((4, 5))
    )
    heads = [real(1, 2, 32, 16)] * 3
    yield Program(
        "causal attention",
        heads,
        _call("scaled_dot_product_attention", is_causal=True),
        lambda q, k, v: attention(q, k, v, np.where(np.tri(32), 0, -np.inf)),
        tensor_cores=True,
    )
    yield Program(
        "perceptron",
        [real(16, 32), real(32, 64), real(64, 8)],
        lambda x, a, b: (x @ a).gelu() @ b,
        lambda x, a, b: _gelu(x @ a) @ b,
        tensor_cores=True,
    )
    yield Program(
        "gradient of a layer",
        [real(24, 16, low=-0.5, high=0.5), real(16, 8)],
        lambda x, w: (x @ w).tanh().sum().gradient(w)[0],
        lambda x, w: x.T @ (1 - np.tanh(x @ w) ** 2),
    )
    yield Program(
        "cross entropy",
        [real(32, 10), whole(32, low=0, high=10)],
        _call("sparse_categorical_crossentropy"),
        lambda x, labels: -np.log(softmax(x)[np.arange(32), labels]).mean(),
    )


def _upload(tinygrad: Any, array: Array) -> Any:
    # NumPy's own types have no bfloat16, so those travel as their bits.
    if array.dtype == bfloat16:
        return tinygrad.Tensor(array.view(np.uint16)).realize().bitcast("bfloat16")
    return tinygrad.Tensor(array).realize()


def _download(tinygrad: Any, tensor: Any) -> Array:
    if tensor.dtype == tinygrad.dtypes.bfloat16:
        return np.asarray(tensor.bitcast("uint16").numpy().view(bfloat16))
    return np.asarray(tensor.numpy())


def _check(program: Program, dev: mc.Device) -> None:
    tinygrad, inputs = tinygrad_device.load(dev), Inputs()
    arrays = [inputs.uniform(x.low, x.high, x.shape, x.dtype) for x in program.inputs]
    tensors = [_upload(tinygrad, array) for array in arrays]
    launched = tinygrad_device.launched
    launched.clear()
    result = program.tinygrad(*tensors).contiguous().realize()
    if not launched:
        raise Mismatch("no kernel ran")
    if program.tensor_cores and not any("simdgroup_multiply" in text for text in launched):
        raise Mismatch("no kernel used simdgroup_matrix")
    expected = (program.numpy or program.tinygrad)(*map(wide, arrays))
    compare(_download(tinygrad, result), expected)


def cases(target: str) -> Iterator[Case]:
    families = (_layers, _matmuls, _reductions, _movement, _conversions, _binary, _unary)
    for i, program in enumerate(program for family in families for program in family()):
        quick = i % QUICK_STRIDE == 0
        yield Case(program.name, functools.partial(_check, program), quick)
