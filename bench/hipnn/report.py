"""Tables and the plot of the benchmark's results."""

import json
from pathlib import Path
from typing import Any

from modes import Row
from workloads import WORKLOADS


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        if value >= 1e6:
            return f"{value / 1e6:.3g} M"
        return f"{value:.3g}" if abs(value) < 100 else f"{value:,.0f}"
    return f"{value:,}" if type(value) is int else str(value)


def table(rows: list[Row]) -> str:
    """Markdown, without the columns that say nothing."""
    names = [name for row in rows for name in row if row[name]]
    columns = [[name, *(_cell(row.get(name)) for row in rows)] for name in dict.fromkeys(names)]
    for column in columns:
        width = max(map(len, column))
        column[:] = [cell.rjust(width) for cell in column]
        column.insert(1, "-" * (width - 1) + ":")
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def plot_rates(result_files: list[Path], output: Path) -> None:
    """Rate against size, a panel for each workload. Later files replace the points of earlier."""
    from matplotlib.figure import Figure

    results = [json.loads(path.read_text()) for path in result_files]
    curves: dict[str, dict[str, dict[int, float]]] = {}
    styles = {
        "floor_ms": ("floor", {"color": "0.6", "linestyle": ":"}),
        "step_ms": ("pair_halo, whole step", {"color": "#0072b2", "marker": "o"}),
        "peer_ms": ("hippynn, network alone", {"color": "#d55e00", "marker": "s"}),
    }
    for row in (row for result in results for row in result["rows"] if not row["failed"]):
        for column in styles.keys() & row.keys():
            points = curves.setdefault(row["workload"], {}).setdefault(column, {})
            points[row["atoms"]] = row["atoms"] / row[column] * 1e3

    curves = {name: curves[name] for name in WORKLOADS if name in curves}
    figure = Figure(figsize=(max(7, 2.1 * len(curves) + 1), 3.2), layout="constrained")
    panels = figure.subplots(1, len(curves), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (workload, columns) in zip(panels, curves.items(), strict=True):
        for column, (label, style) in styles.items():
            if column in columns:
                atoms, rates = zip(*sorted(columns[column].items()), strict=True)
                panel.loglog(atoms, rates, label=label, markersize=4, **style)
        panel.set(title=workload, xlabel="atoms")
        panel.grid(color="0.92")
    panels[0].set_ylabel("atom-steps per second")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle(", ".join(dict.fromkeys(result["hardware"] for result in results)), size=10)
    figure.savefig(output, dpi=130)
