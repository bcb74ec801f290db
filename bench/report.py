"""Results as Markdown tables."""

from bench.contest import Result
from bench.cross_contest import CITUS, PLAIN, SHOAL, CrossResult, Outcome
from bench.orm import OrmResult, OrmWorkload
from bench.workloads import Workload

Row = dict[str, str]  # By heading.


def span(ratios: list[float]) -> str:
    return f"{min(ratios):.2f} to {max(ratios):.2f}"


def single_shard_row(workload: Workload, result: Result) -> Row:
    return {
        "Workload": workload.name,
        "Unit": workload.unit,
        "Shoal": f"{result.shoal:,.0f}",
        "PgBouncer": f"{result.pgbouncer:,.0f}",
        "Its pool": f"{result.pool_size}, {workload.pool_mode}",
        "Ratio": f"{result.shoal / result.pgbouncer:.2f}",
        "By round": span(result.ratios),
        "Target": workload.target,
    }


def orm_row(workload: OrmWorkload, result: OrmResult) -> Row:
    return {
        "Workload": workload.name,
        "Unit": workload.unit,
        "Rate": f"{result.rate:,.0f}",
        "Baseline": f"{result.baseline:,.0f}",
        "Ratio": f"{result.rate / result.baseline:.2f}",
        "By round": span(result.ratios),
        "Target": workload.target,
    }


def figure(outcome: Outcome) -> str:
    return outcome if isinstance(outcome, str) else f"{outcome:,.{1 if outcome < 100 else 0}f}"


def ratio(ours: Outcome, theirs: Outcome) -> str:
    return "" if isinstance(ours, str) or isinstance(theirs, str) else f"{ours / theirs:.2f}"


def cross_shard_row(result: CrossResult) -> Row:
    outcomes = result.outcomes
    peers = [side for side in (PLAIN, CITUS) if side in outcomes]
    return {
        "Workload": result.workload.name,
        "Unit": result.workload.unit,
        **{side: figure(outcomes[side]) for side in (SHOAL, *peers)},
        **{f"Shoal / {peer}": ratio(outcomes[SHOAL], outcomes[peer]) for peer in peers},
        "Peak MB": "" if isinstance(outcomes[SHOAL], str) else f"{result.router_peak_mb:.0f}",
        "Target": result.workload.target,
    }


def print_table(rows: list[Row]) -> None:
    if not rows:
        return
    headings, cells = list(rows[0]), [list(row.values()) for row in rows]
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    print()
    for line in [headings, ["-" * width for width in widths], *cells]:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |", flush=True)
