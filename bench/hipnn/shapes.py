"""Networks of random shapes, in this build of the plugin and in another."""

import math
import statistics
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from modes import Row, named_case
from pair_halo import model_file
from random_models import random_shapes, write_model, write_version_1
from session import LIST_INTERVAL, Case, Session
from shipped import liquid_water
from workloads import SILICON

LEAST_TURNS, MOST_TURNS = 3, 50
# Kokkos ends a run by copying all atoms to the host, which would weigh on fewer steps.
LEAST_KOKKOS_STEPS = 100
SYSTEMS = {"silicon": SILICON.build, "water": liquid_water}  # whose forces are not zero
SHAPE_COLUMNS = ["kind", "features", "layers", "elements", "sensitivities", "atom_layers", "cutoff"]
TOLERANCE = 1e-4  # of the RMS force, on the RMS difference; and in eV an atom


def _step_ms(session: Session, steps: int) -> float:
    seconds, _ = session.run(steps)
    # On a core, the process's own time leaves out the machine's other jobs.
    return 1e3 * seconds * (session.cpu_share if session.case.style == "cpu" else 1)


def _compare(ours: Session, baseline: Session, seconds: float) -> Row:
    """The two take turns. The gain is the median of the turns' ratios."""
    forces = baseline.forces()
    difference = float(np.linalg.norm(ours.forces() - forces) / np.linalg.norm(forces))
    energy_difference = abs(ours.energy - baseline.energy) / ours.case.system.atoms
    agree = difference < TOLERANCE and energy_difference < TOLERANCE
    if not agree:
        print(f"{ours.case.name}: the two builds' results differ", file=sys.stderr)

    pair = (ours, baseline)
    first = [_step_ms(session, LIST_INTERVAL) for session in pair]
    # Short turns see the same load on the machine.
    intervals = 1e3 * seconds / (LIST_INTERVAL * sum(first))
    least = LEAST_KOKKOS_STEPS if ours.case.style == "halo/kk" else 0
    steps = max(least, math.ceil(intervals / MOST_TURNS) * LIST_INTERVAL)
    turns = max(LEAST_TURNS, int(intervals * LIST_INTERVAL / steps))
    rounds = [first] if steps == LIST_INTERVAL else []
    rounds += [[_step_ms(session, steps) for session in pair] for _ in range(turns - len(rounds))]
    step_ms, baseline_ms = np.median(rounds, axis=0).tolist()
    return {
        "failed": not agree,
        "force_difference": difference,
        "step_ms": step_ms,
        "baseline_ms": baseline_ms,
        "gain": statistics.median(theirs / own for own, theirs in rounds),
    }


def _cases(options: Namespace, folder: Path) -> Iterator[tuple[Row, Case]]:
    """Each with the columns that describe it, and with its model in `folder`."""
    for name, atoms in product(options.workloads, options.atoms):
        case = named_case(options, name, atoms)
        write_version_1(model_file.read(case.model), folder / case.model.name)
        yield {"workload": name}, replace(case, model=folder / case.model.name)
    for path, atoms in product(options.model, options.atoms):
        system = SYSTEMS[options.material](atoms)
        yield (
            {"workload": path.name},
            Case(path.name, path.resolve(), system, options.style, options.keywords),
        )
    count = 0 if options.workloads or options.model else options.count
    for index, shape in enumerate(random_shapes(count, options.seed, *options.widths)):
        model = folder / f"shape-{index}.hipnn"
        write_model(shape, model)
        columns = {name: getattr(shape, name) for name in SHAPE_COLUMNS}
        for atoms in options.atoms:
            system = shape.system(atoms)
            yield columns, Case(model.stem, model, system, options.style, options.keywords)


def shapes(options: Namespace) -> list[Row]:
    """Seeded random shapes, against another build of the plugin.

    A shape fails if the two builds' energies or forces differ.
    """
    if not (options.baseline / "haloplugin.so").is_file():
        raise ValueError(f"--baseline: there is no haloplugin.so in {options.baseline}")
    environments = [{}, {"LAMMPS_PLUGIN_PATH": str(options.baseline.resolve())}]
    rows: list[Row] = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pool = stack.enter_context(ThreadPoolExecutor(2))
        sessions: list[Session] = []  # one for each build, since starting on a GPU takes seconds
        for columns, case in _cases(options, folder):
            sessions = sessions or [
                stack.enter_context(closing(Session(replace(case, environment=environment))))
                for environment in environments
            ]
            list(pool.map(Session.set_up, sessions, [case, case]))
            row = columns | {"atoms": case.system.atoms}
            rows.append(row | _compare(sessions[0], sessions[1], options.seconds))
    mean = statistics.geometric_mean(row["gain"] for row in rows)
    return [*rows, {next(iter(rows[0])): "geometric mean", "failed": False, "gain": mean}]
