"""Builds the C extension. Everything else about the package is in pyproject.toml."""

from pathlib import Path

import numpy
from setuptools import Extension, setup


def files(pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path("csrc").rglob(pattern))


setup(
    ext_modules=[
        Extension(
            "mtlcompute._core",
            sources=files("*.c"),
            depends=files("*.h"),
            include_dirs=["csrc", "mtlcompute/include", numpy.get_include()],
            define_macros=[("_GNU_SOURCE", "1"), ("_DARWIN_C_SOURCE", "1")],
            libraries=["dl", "m", "pthread"],
            extra_compile_args=["-std=c11", "-O2", "-fvisibility=hidden", "-Wall", "-Wextra"],
        )
    ],
)
