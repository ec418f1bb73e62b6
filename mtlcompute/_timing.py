"""Recording work, and timing it by the device's clock."""

import operator
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from mtlcompute._core import Device, Graph


def format_seconds(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= 0.9995 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


@dataclass(frozen=True, repr=False)
class Timing:
    """What `dev.benchmark` measured. Each sample is the seconds for one call."""

    samples: tuple[float, ...]
    nbytes: float | None = None
    flops: float | None = None

    @property
    def median(self) -> float:
        """The median sample, in seconds."""
        return statistics.median(self.samples)

    @property
    def mean(self) -> float:
        """The mean sample, in seconds."""
        return statistics.fmean(self.samples)

    @property
    def min(self) -> float:
        """The fastest sample, in seconds."""
        return min(self.samples)

    @property
    def gbps(self) -> float | None:
        """Gigabytes a second at the median, if `nbytes` was given."""
        return self._billions_per_second(self.nbytes)

    @property
    def gflops(self) -> float | None:
        """Billions of operations a second at the median, if `flops` was given."""
        return self._billions_per_second(self.flops)

    def _billions_per_second(self, amount: float | None) -> float | None:
        if amount is None:
            return None
        return amount / self.median / 1e9 if self.median > 0 else float("inf")

    def __str__(self) -> str:
        rates = ((self.gbps, "GB/s"), (self.gflops, "GFLOP/s"))
        return (
            f"{format_seconds(self.median)} (median of {len(self.samples)}; "
            f"min {format_seconds(self.min)}, max {format_seconds(max(self.samples))})"
            + "".join(f", {rate:,.1f} {unit}" for rate, unit in rates if rate is not None)
        )

    def __repr__(self) -> str:
        return f"<Timing {self}>"


def record(self: Device, *, indirect: bool = False) -> Graph:
    """A block that encodes this thread's launches into a Graph, and runs nothing.

    With `indirect`, or MTLCOMPUTE_ICB=1, Metal replays through an indirect command buffer.
    """
    return self._record(bool(indirect) or os.environ.get("MTLCOMPUTE_ICB") == "1")


def time_calls(device: Device, fn: Callable[[], object], count: int) -> float:
    """The device's seconds for `count` calls in one command buffer."""
    with device.command_buffer() as commands:
        for _ in range(count):
            fn()
    # A long command buffer is submitted in parts, and the host's gaps between them are left out.
    return commands._busy_time


def check_counts(nwarmup: int, nbench: int, repeat: int) -> None:
    for name, count, least in (
        ("nwarmup", nwarmup, 0),
        ("nbench", nbench, 1),
        ("repeat", repeat, 1),
    ):
        if not hasattr(count, "__index__"):
            raise TypeError(f"{name} must be an integer, but got {count!r}")
        if operator.index(count) < least:
            raise ValueError(f"{name} must be at least {least}, but got {count}")


def benchmark(
    self: Device,
    fn: Callable[[], object],
    *,
    nwarmup: int = 25,
    nbench: int = 40,
    repeat: int = 5,
    nbytes: float | None = None,
    flops: float | None = None,
) -> Timing:
    """Time the launches of `fn()` by the device's clock. The work really runs.

    One command buffer holds `nwarmup` calls, and each of `repeat` more holds `nbench` and gives a
    sample. `nbytes` and `flops`, for one call, give the Timing its rates.
    """
    self._forbid_in_block("benchmark")
    if not callable(fn):
        raise TypeError("fn must be a function that launches work, such as lambda: kernel(x, y)")
    check_counts(nwarmup, nbench, repeat)
    time_calls(self, fn, nwarmup)
    samples = tuple(time_calls(self, fn, nbench) / nbench for _ in range(repeat))
    return Timing(samples, nbytes, flops)
