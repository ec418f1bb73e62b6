"""Benchmarks: `python -m benchmarks [TOPIC ...]`. Each topic is a module with a `run` function."""
