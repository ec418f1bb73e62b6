"""Spreads the cases over processes, and tabulates the outcomes.

Processes, because tinygrad's compiler is Python. Each one lists a suite's cases for itself, so a
job carries only names.
"""

import functools
import importlib
import multiprocessing
import time
from collections.abc import Iterator, Sequence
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
    target: str

    @property
    def label(self) -> str:
        return f"{self.suite}: {self.name}"


@dataclass(frozen=True)
class Outcome:
    job: Job
    error: str | None
    seconds: float
    faulted: bool = False


@functools.cache
def _cases(suite: str, target: str) -> dict[str, Case]:
    module = importlib.import_module(f"conformance.{SUITES[suite][0]}")
    cases: dict[str, Case] = {}
    for case in module.cases(target):
        if cases.setdefault(case.name, case) is not case:
            raise ValueError(f"{suite} has two cases called {case.name!r}")
    return cases


def jobs(target: str) -> list[Job]:
    # A wrong answer matters most, so the cases that run come first.
    return [
        Job(suite, case.name, case.quick, target)
        for suite in reversed(SUITES)
        for case in _cases(suite, target).values()
    ]


def _attempt(job: Job, spec: str | None) -> Outcome:
    case, start = _cases(job.suite, job.target)[job.name], time.perf_counter()
    try:
        case.run(mc.Device(spec))
    except Exception as error:
        faulted = type(error) is mc.KernelError
        return Outcome(
            job, f"{type(error).__name__}: {error}", time.perf_counter() - start, faulted
        )
    return Outcome(job, None, time.perf_counter() - start)


def _outcomes(
    jobs: Sequence[Job], spec: str | None, workers: int, jobs_per_process: int | None
) -> Iterator[Outcome]:
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, max_tasks_per_child=jobs_per_process)
    try:
        futures = {pool.submit(_attempt, job, spec): job for job in jobs}
        for future in as_completed(futures):
            try:
                yield future.result()
            except BrokenExecutor:
                yield Outcome(futures[future], "not finished, because a worker died", 0.0)
    finally:
        pool.shutdown(cancel_futures=True)


def run(jobs: Sequence[Job], spec: str | None, workers: int) -> Iterator[Outcome]:
    """An outcome for each job, as it ends."""
    faulted = []
    for outcome in _outcomes(jobs, spec, workers, None):
        if outcome.faulted:
            faulted.append(outcome.job)
        else:
            yield outcome
    # A fault on CUDA also fails the later cases of its process. Alone, each shows its own result.
    yield from _outcomes(faulted, spec, workers, 1)


def table(outcomes: Sequence[Outcome]) -> str:
    lines = ["| Source | Check | Passed | Seconds, summed over cases |", "|---|---|---|---|"]
    for suite, (_, source, check) in SUITES.items():
        if row := [outcome for outcome in outcomes if outcome.job.suite == suite]:
            passed = sum(outcome.error is None for outcome in row)
            seconds = sum(outcome.seconds for outcome in row)
            lines.append(f"| {source} | {check} | {passed} of {len(row)} | {seconds:.0f} |")
    return "\n".join(lines)
