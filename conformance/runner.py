"""Spreads the cases over processes, and tabulates the outcomes.

Processes, because tinygrad's compiler is Python. Each one lists a suite's cases for itself, so a
job carries only names.
"""

import functools
import importlib
import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from dataclasses import dataclass

import mtlcompute as mc
from conformance.cases import Case

# name: (module, source, check)
SUITES = {
    "build": ("ggml_builds", "ggml", "kernels compile"),
    "ggml": ("ggml_runs", "ggml", "kernels match NumPy"),
    "tinygrad": ("tinygrad_programs", "tinygrad", "tensor programs match NumPy"),
    "mlx": ("mlx_templates", "MLX", "template instances match NumPy"),
}


@dataclass(frozen=True)
class Job:
    suite: str
    name: str
    quick: bool

    @property
    def label(self) -> str:
        return f"{self.suite}: {self.name}"


@dataclass(frozen=True)
class Outcome:
    job: Job
    error: str | None
    seconds: float


@functools.cache
def _cases(suite: str, backend: str) -> dict[str, Case]:
    module = importlib.import_module(f"conformance.{SUITES[suite][0]}")
    cases: dict[str, Case] = {}
    for case in module.cases(backend):
        if cases.setdefault(case.name, case) is not case:
            raise ValueError(f"{suite} has two cases called {case.name!r}")
    return cases


def jobs(dev: mc.Device) -> list[Job]:
    # The slowest cases are among those that run, so they start first.
    return [
        Job(suite, case.name, case.quick)
        for suite in reversed(SUITES)
        for case in _cases(suite, dev.backend).values()
    ]


def _attempt(job: Job, spec: str | None) -> Outcome:
    dev = mc.Device(spec)
    case = _cases(job.suite, dev.backend)[job.name]
    start, problem = time.perf_counter(), None
    try:
        case.run(dev)
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
    return Outcome(job, problem, time.perf_counter() - start)


def run(jobs: Sequence[Job], spec: str | None, workers: int) -> list[Outcome]:
    """Run the jobs, printing each failure as it comes."""
    outcomes = []
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        futures = {pool.submit(_attempt, job, spec): job for job in jobs}
        for future in as_completed(futures):
            try:
                outcome = future.result()
            except BrokenExecutor:
                outcome = Outcome(futures[future], "not finished, because a worker died", 0.0)
            if outcome.error:
                print(f"FAIL {outcome.job.label}: {outcome.error}", flush=True)
            outcomes.append(outcome)
    finally:
        pool.shutdown(cancel_futures=True)
    return outcomes


def table(outcomes: Sequence[Outcome]) -> str:
    lines = ["| Source | Check | Passed | Seconds, summed over cases |", "|---|---|---|---|"]
    for suite, (_, source, check) in SUITES.items():
        if row := [outcome for outcome in outcomes if outcome.job.suite == suite]:
            passed = sum(outcome.error is None for outcome in row)
            seconds = sum(outcome.seconds for outcome in row)
            lines.append(f"| {source} | {check} | {passed} of {len(row)} | {seconds:.0f} |")
    return "\n".join(lines)
