"""The measurements. Each takes the command line's options and returns the rows of a table."""

import math
import re
import sys
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cores import sustained_flops
from rank_work import work_ms
from seeded_models import model_file
from session import Case, Timing, time_at_once, time_cases
from workloads import SILICON, WORKLOADS, System, Workload

Row = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
ENSEMBLE_MEMBERS = 4


def _case(options: Namespace, workload: Workload, atoms: int, members: int = 1) -> Case:
    model = model_file(workload, options.models, members)
    system = workload.material.build(atoms)
    return Case(workload.name, model, system, options.style, options.keywords)


def _cases(options: Namespace, members: int = 1) -> list[Case]:
    return [
        _case(options, WORKLOADS[name], atoms, members)
        for atoms in options.atoms
        for name in options.workloads
    ]


def _timed(options: Namespace, cases: list[Case]) -> list[tuple[Case, Timing | None, Row]]:
    timings = time_cases(cases, options.seconds, options.pair_time)
    results = []
    for case, timing in zip(cases, timings, strict=True):
        row: Row = {"workload": case.name, "atoms": case.system.atoms, "failed": timing is None}
        if timing is not None:
            row["step_ms"] = timing.step_seconds * 1e3
            row["pair_ms"] = timing.pair_seconds and timing.pair_seconds * 1e3
            row["rate"] = case.system.atoms / timing.step_seconds
        results.append((case, timing, row))
    return results


def _ratio(top: Row, bottom: Row, column: str) -> float | None:
    return top[column] / bottom[column] if top.get(column) and bottom.get(column) else None


def compare(options: Namespace) -> list[Row]:
    """The plugin, hippynn and the floor, side by side."""
    if not options.peer:
        return [row for _, _, row in _timed(options, _cases(options))]
    from peer import Peer

    device = "cpu" if options.style == "cpu" else "cuda"
    peer = Peer(device, [WORKLOADS[name] for name in options.workloads])
    print(f"hippynn {peer.version}; {peer.machine}", flush=True)
    results = _timed(options, _cases(options))
    for case, timing, row in results:
        atoms = case.system.atoms
        is_one_cube = case.system.copies == (1, 1, 1)
        theirs = peer.measure(WORKLOADS[case.name], case.system) if is_one_cube else None
        if theirs is None:
            continue
        row["peer_ms"] = theirs.seconds * 1e3
        row["floor_ms"] = theirs.work.seconds(peer.machine) * atoms * 1e3
        row["flop_per_atom"] = theirs.work.edge_flops + theirs.work.matrix_flops
        row["bytes_per_atom"] = theirs.work.bytes_moved
        if timing is None:
            continue
        row["step_ratio"] = row["peer_ms"] / row["step_ms"]
        row["pair_ratio"] = row["pair_ms"] and row["peer_ms"] / row["pair_ms"]
        # A ratio means nothing unless both computed the same thing.
        if not (
            math.isclose(timing.energy, theirs.energy, rel_tol=1e-4, abs_tol=1e-4 * atoms)
            and math.isclose(timing.force_norm, theirs.force_norm, rel_tol=1e-3)
        ):
            print(f"{case.name}: the results differ: {timing} and {theirs}", file=sys.stderr)
            row["failed"] = True
    return [row for _, _, row in results]


def sizes(options: Namespace) -> list[Row]:
    """The plugin's time and memory as systems grow."""
    rows: list[Row] = []
    first: dict[str, Row] = {}
    for case in _cases(options):
        [(_, timing, row)] = _timed(options, [case])
        if timing is not None and timing.memory_bytes is not None:
            row["memory_gb"] = timing.memory_bytes / 1e9
            row["kb_per_atom"] = timing.memory_bytes / 1e3 / case.system.atoms
        row["rate_vs_first"] = _ratio(row, first.setdefault(case.name, row), "rate")
        rows.append(row)
    return rows


def ensemble(options: Namespace) -> list[Row]:
    """The cost of an ensemble of four, in single models."""
    results = _timed(options, _cases(options) + _cases(options, ENSEMBLE_MEMBERS))
    rows = [row for _, _, row in results]
    singles, ensembles = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    return [
        row | {"single_ms": single.get("step_ms"), "cost": _ratio(row, single, "step_ms")}
        for single, row in zip(singles, ensembles, strict=True)
    ]


def _liquid_water(atoms: int) -> System:
    text = (ROOT / "examples/water/water.data").read_text()
    length = float(re.findall(r"(\S+) xlo xhi", text)[0])
    table = np.loadtxt(text.split("Atoms # atomic")[1].splitlines())
    cube = System(("O", "H"), table[:, 1].astype(int) - 1, table[:, 2:5] % length, length)
    copies = max(1, round((atoms / cube.atoms) ** (1 / 3)))
    return cube.repeated(copies, copies, copies)


def dynamics(options: Namespace) -> list[Row]:
    """Real dynamics with the shipped, trained models: hot silicon and liquid water."""
    cases = []
    for atoms in options.atoms:
        for model, system, kelvin, picoseconds in [
            ("Si.hipnn", SILICON.build(atoms), 1000, 0.001),
            ("water.hipnn", _liquid_water(atoms), 300, 0.0005),
        ]:
            motion = f"""
                neigh_modify every 1 delay 0 check yes
                velocity all create {kelvin} 2025 mom yes loop geom
                timestep {picoseconds}
                fix motion all nve
            """
            path = ROOT / "potentials" / model
            cases.append(Case(model, path, system, options.style, options.keywords, motion, 100))
    return [row for _, _, row in _timed(options, cases)]


def _on_ranks(case: Case, ranks: int) -> Case:
    """The case's system once for each rank, on the most nearly cubic grid."""
    divisors = [n for n in range(1, ranks + 1) if ranks % n == 0]
    grids = [(ranks // (y * z), y, z) for y in divisors for z in divisors if ranks % (y * z) == 0]
    grid = min(grids, key=sum)
    return replace(case, system=case.system.repeated(*grid), grid=grid)


def _timed_by_rank(options: Namespace, case: Case) -> Row:
    """Adds a step's computing time on its fastest, its average and its slowest rank."""
    with tempfile.TemporaryDirectory() as scratch:
        trace = Path(scratch, "trace.json")
        traced = replace(case, keywords=f'{case.keywords} trace "{trace}"')
        [(_, timing, row)] = _timed(options, [traced])
        if timing is not None:
            work = work_ms(trace)[:, case.warm_up :]
            row["least_work_ms"] = float(work.min(axis=0).mean())
            row["mean_work_ms"] = float(work.mean())
            row["most_work_ms"] = float(work.max(axis=0).mean())
    return row


def scaling(options: Namespace) -> list[Row]:
    """Weak scaling over MPI ranks on CPU cores.

    As many unconnected runs of one rank show what the machine itself loses when it is full, to
    shared cores, caches and clock speed. As many small matrix products show the part of that loss
    which owes nothing to memory. All ranks have the same atoms to work on, so the spread of their
    work times is that of the cores' speeds.
    """
    rows = []
    flops = {ranks: sustained_flops(ranks) for ranks in options.ranks}
    for case in _cases(options):
        runs = [_timed_by_rank(options, _on_ranks(case, ranks)) for ranks in options.ranks]
        for ranks, row in zip(options.ranks, runs, strict=True):
            row["efficiency"] = _ratio(runs[0], row, "step_ms")
            if ranks > 1 and not row["failed"]:
                row["unconnected_ms"] = 1e3 * time_at_once(case, ranks, options.seconds)
                row["vs_unconnected"] = row["unconnected_ms"] / row["step_ms"]
                row["product_efficiency"] = flops[ranks] / flops[options.ranks[0]]
            rows.append({"ranks": ranks} | row)
    return rows
