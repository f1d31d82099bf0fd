"""Prints results as Markdown tables."""

from __future__ import annotations

from comparison.contract import Rows


def show(value: float | str) -> str:
    if isinstance(value, str):
        return " ".join(value.replace("|", "/").split())
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.{1 if abs(value) >= 10 else 2}f}"


def print_table(columns: dict[str, Rows]) -> None:
    labels = dict.fromkeys(label for rows in columns.values() for label in rows)
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    for label in labels:
        lines.append([label, *(show(rows.get(label, "-")) for rows in columns.values())])
    print("".join(f"| {' | '.join(line)} |\n" for line in lines))
