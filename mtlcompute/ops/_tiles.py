"""The host's side of tile.h: which matrix unit a device has, and the memory that panels take."""

import enum
import functools

from mtlcompute._core import Device
from mtlcompute._devices import traits


class Unit(enum.IntEnum):
    """The values of TILE_UNIT."""

    SERIAL = 0
    PLAIN = 1
    SIMDGROUP = 2
    WARP = 3
    WARPGROUP = 4


def unit(device: Device) -> Unit:
    """The fastest way that the device has to multiply tiles."""
    about = traits(device)
    if about.serial_threads:
        return Unit.SERIAL
    if device.backend != "cuda":
        return Unit.SIMDGROUP if about.simd_matrices else Unit.PLAIN
    if about.generation == 90:
        return Unit.WARPGROUP
    return Unit.WARP if about.generation >= 80 else Unit.PLAIN


@functools.cache
def defines(device: Device, unit: Unit) -> dict[str, int]:
    """The macros for a kernel that includes tile.h. A CPU can also run PLAIN and SIMDGROUP."""
    if unit != Unit.SERIAL:
        return {"TILE_UNIT": unit}
    architecture = traits(device).architecture
    vector_bytes = {"x86-64-v4": 64, "x86-64-v3": 32}.get(architecture, 16)
    if device.backend == "check":
        vector_bytes = 16  # clang tells it of no access that is wider
    registers = 16 if architecture.startswith("x86") and vector_bytes < 64 else 32
    return {
        "TILE_UNIT": unit,
        "TILE_VECTOR_BYTES": vector_bytes,
        "TILE_VECTOR_REGISTERS": registers,
    }


def panel_bytes(
    unit: Unit, itemsize: int, rows: int, columns: int, transposed: bool = False
) -> int:
    """sizeof(tile::panel). On NVIDIA GPUs a 16-bit panel is aligned to as much as 1024 bytes."""
    if unit == Unit.SERIAL:
        return rows * (columns + 16) * 4 + 64
    if unit >= Unit.WARP and itemsize == 2:
        return rows * columns * itemsize
    return rows * columns * itemsize + 16 * (columns if transposed else rows)


def group_size(unit: Unit, down: int, across: int = 1) -> int:
    """tile::sums::threads."""
    return 1 if unit == Unit.SERIAL else 32 * down * across
