"""The pytest plugin for runs under the sanitizers."""

import ctypes
import gc

import pytest

import mtlcompute as mc


@pytest.fixture(scope="session", autouse=True)
def _no_leaks():
    assert "sanitize" in mc._core.__file__, "the ordinary build was imported"
    yield
    gc.collect()
    assert ctypes.CDLL(None).__lsan_do_recoverable_leak_check() == 0, "see the report above"
