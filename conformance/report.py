"""The rows of the table that a run prints."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Row:
    source: str
    check: str
    passed: int = 0
    failures: list[str] = field(default_factory=list)

    def record(self, name: str, error: object | None) -> None:
        if error is None:
            self.passed += 1
        else:
            self.failures.append(f"{self.source}: {name}: {error}")


def table(rows: Sequence[Row]) -> str:
    lines = ["| Source | Check | Passed |", "|---|---|---|"]
    for row in rows:
        total = row.passed + len(row.failures)
        lines.append(f"| {row.source} | {row.check} | {row.passed} of {total} |")
    return "\n".join(lines)
