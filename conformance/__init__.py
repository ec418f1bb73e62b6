"""Checks mtlcompute on Metal kernels from other projects, which it fetches from PyPI."""
