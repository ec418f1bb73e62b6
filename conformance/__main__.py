"""Runs Metal kernels from ggml, tinygrad and MLX, and compares their results with NumPy's."""

import argparse
import fnmatch
import os
import sys
import tempfile

import mtlcompute as mc
from conformance import ggml_builds, runner, sources


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="check only a sample")
    parser.add_argument("--device", metavar="SPEC", help="default: that of mc.Device()")
    parser.add_argument(
        "--target",
        choices=["cpu", "cuda", "metal"],
        help="what the 'build' suite compiles for; cuda needs no GPU (default: the device's kind)",
    )
    parser.add_argument(
        "--only",
        action="append",
        metavar="GLOB",
        help="check only the cases that match, such as 'mlx: sort*' (repeatable)",
    )
    parser.add_argument(
        "--jobs", type=int, default=os.cpu_count(), metavar="N", help="default: one for each core"
    )
    parser.add_argument("--verbose", action="store_true", help="also list the cases that pass")
    return parser.parse_args()


def _is_chosen(job: runner.Job, options: argparse.Namespace) -> bool:
    matches = any(fnmatch.fnmatchcase(job.label, glob) for glob in options.only or ["*"])
    return matches and (job.quick or not options.quick)


def _check(options: argparse.Namespace) -> int:
    dev = mc.Device(options.device)
    target = options.target or ("cpu" if dev.backend == "check" else dev.backend)
    sources.fetch_all()
    every = runner.jobs(target)
    jobs = [job for job in every if _is_chosen(job, options)]
    if not jobs:
        raise ValueError(f"no case matches {options.only}; try a suite, such as 'tinygrad: *'")
    print(f"{len(jobs)} cases on {dev.name} ({dev.info.architecture})", flush=True)
    if target != dev.backend:
        print(f"The 'build' suite compiles for {target}", flush=True)
    timed = {job for job in every if job.label.startswith(f"build: {ggml_builds.TIMED_FILE} ")}
    is_timed = target == dev.backend and timed and timed.issubset(jobs)
    alone = ggml_builds.time_one_kernel(dev) if is_timed else None
    outcomes = []
    for outcome in runner.run(jobs, options.device, options.jobs):
        outcomes.append(outcome)
        if outcome.error:
            print(f"FAIL {outcome.job.label}: {outcome.error}", flush=True)
        elif options.verbose:
            print(f"ok {outcome.job.label} ({outcome.seconds:.2f} s)", flush=True)
    print(f"\n{runner.table(outcomes)}")
    if alone is not None:
        whole = sum(outcome.seconds for outcome in outcomes if outcome.job in timed)
        print(
            f"\nOne kernel out of {ggml_builds.TIMED_FILE}.metal builds in {alone:.2f} s; "
            f"all {len(timed)} take {whole:.0f} s, summed."
        )
    return 1 if any(outcome.error for outcome in outcomes) else 0


def main() -> int:
    options = _options()
    # An empty cache makes every kernel really compile, and leaves the user's own as it was.
    with tempfile.TemporaryDirectory(prefix="mtlcompute-conformance-") as cache:
        os.environ["MTLCOMPUTE_CACHE_DIR"] = cache
        try:
            return _check(options)
        except (mc.Error, sources.FetchError, ValueError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main())
