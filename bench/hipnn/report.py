"""Tables and plots of the benchmark's results."""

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


def _plot_rates(results: list[Row], output: Path) -> None:
    """Rate against size, a panel for each workload. Later files replace the points of earlier."""
    from matplotlib.figure import Figure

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


def _plot_front(results: list[Row], output: Path) -> None:
    """Force error against cost, at the largest size of each result, which gets a panel."""
    from matplotlib.figure import Figure

    styles = {
        "pair_halo": ("HIP-NN in pair_halo", {"color": "#0072b2", "marker": "o"}),
        "GPUMD": ("NEP in GPUMD", {"color": "#d55e00", "marker": "s"}),
    }
    figure = Figure(figsize=(4.4 * len(results), 3.5), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for panel, result in zip(panels, results, strict=True):
        atoms = max(row["atoms"] for row in result["rows"])
        for program, (label, style) in styles.items():
            points = sorted(
                (1e6 * row["step_ms"] / atoms, 1e3 * row["force_rmse"], Path(row["workload"]).stem)
                for row in result["rows"]
                if row["atoms"] == atoms and row["program"] == program
            )
            panel.semilogx(*list(zip(*points, strict=True))[:2], label=label, lw=0.5, **style)
            for cost, error, name in points:
                panel.annotate(name, (cost, error), (5, 5), textcoords="offset points", size=8)
        panel.set_title(f"{result['material']}, {atoms:,} atoms, {result['hardware']}", size=10)
        panel.set(xlabel="whole step, ns an atom", ylabel="force RMSE on the test split, meV/Å")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
        panel.margins(0.2)
        panel.grid(color="0.92", which="both")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(output, dpi=130)


def plot(result_files: list[Path], output: Path) -> None:
    results = [json.loads(path.read_text()) for path in result_files]
    (_plot_front if results[0]["mode"] == "nep" else _plot_rates)(results, output)
