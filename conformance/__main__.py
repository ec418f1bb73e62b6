"""Runs the conformance checks and prints their table: `python -m conformance`."""

import argparse
import sys

from conformance import ggml_builds
from conformance.report import table


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="check only a sample")
    parser.add_argument("--device", default="cpu", metavar="SPEC", help="default: cpu")
    options = parser.parse_args()
    rows = [ggml_builds.run(options.device.partition(":")[0], quick=options.quick)]
    failures = [failure for row in rows for failure in row.failures]
    print(*failures, table(rows), sep="\n\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
