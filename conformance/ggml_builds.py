"""Builds ggml's kernels one by one, with every function constant set to 1. No GPU is needed."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mtlcompute as mc
from conformance import sources
from conformance.report import Row
from mtlcompute import _core, _sources

DEFINES = {"GGML_METAL_HAS_BF16": "1"}
QUICK_STRIDE = 61  # a prime, so that the sample does not fall in step with a table of variants


def files() -> list[Path]:
    folder = sources.fetch(sources.GGML) / "ggml-metal" / "kernels"
    # The others include the "common" ones.
    return sorted(path for path in folder.glob("*.metal") if not path.stem.endswith("_common"))


def include_dirs() -> list[Path]:
    root = sources.fetch(sources.GGML)
    return [root, root / "ggml-metal"]


def run(target: str, *, quick: bool) -> Row:
    row = Row("ggml", f"kernels build for {target}")
    kernels = []
    for path in files():
        source = _sources.describe(path, defines=DEFINES, include_dirs=include_dirs())
        try:
            kernels += [(source, name) for name in _core.cross_build(target, source, None)]
        except mc.CompileError as error:
            row.record(path.name, error)
    kernels = kernels[:: QUICK_STRIDE if quick else 1]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = [pool.submit(_core.cross_build, target, source, name) for source, name in kernels]
        for (_, name), build in zip(kernels, builds, strict=True):
            row.record(name, build.exception())
    return row
