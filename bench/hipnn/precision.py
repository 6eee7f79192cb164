"""What a precision gains in speed over `mixed`, and what it costs in forces and in energy drift."""

import re
from argparse import Namespace
from contextlib import closing
from dataclasses import replace

import numpy as np

from modes import Row, named_case
from session import Case, Session, time_cases
from shipped import SHIPPED, Shipped

SETTLING_STEPS = 500
DRIFT_SAMPLES = 200


def _in_precision(case: Case, precision: str) -> Case:
    return replace(case, keywords=f"{case.keywords} precision {precision}")


def _speed(options: Namespace) -> list[Row]:
    cases = [
        named_case(options, name, atoms) for atoms in options.atoms for name in options.workloads
    ]
    both = [_in_precision(case, name) for case in cases for name in ("mixed", options.precision)]
    timings = time_cases(both, options.seconds, pair_time=False)
    rows = []
    for case, mixed, tested in zip(cases, timings[::2], timings[1::2], strict=True):
        row: Row = {"workload": case.name, "atoms": case.system.atoms}
        row |= {"precision": options.precision, "failed": mixed is None or tested is None}
        if mixed is not None and tested is not None:
            row["step_ms"] = tested.step_seconds * 1e3
            row["mixed_ms"] = mixed.step_seconds * 1e3
            row["gain"] = mixed.step_seconds / tested.step_seconds
        rows.append(row)
    return rows


def _drift(session: Session, model: Shipped, steps: int) -> Row:
    """A straight line through the total energy of an NVE run, and the scatter about it."""
    output = session.send(f"""
        thermo_style custom step etotal
        thermo_modify format float %.15g
        thermo {max(1, steps // DRIFT_SAMPLES)}
        run {steps}
    """)
    step, energy = np.array(re.findall(r"^ *(\d+) +(-?\d\S*) *$", output, re.MULTILINE), float).T
    picoseconds = (step - step[0]) * model.picoseconds
    micro_ev = (energy - energy[0]) * 1e6 / session.case.system.atoms
    line = np.polyfit(picoseconds, micro_ev, 1)
    return {
        "drift_ueV_per_atom_ps": float(line[0]),
        "scatter_ueV_per_atom": float(np.std(micro_ev - np.polyval(line, picoseconds))),
    }


def _accuracy(options: Namespace, model: Shipped) -> list[Row]:
    system = model.build(options.drift_atoms)
    case = Case(model.name, model.path, system, options.style, options.keywords, model.motion)
    case = replace(case, warm_up=min(SETTLING_STEPS, options.steps or SETTLING_STEPS))
    rows = []
    with closing(Session(case)) as session:
        for name in ("mixed", options.precision):
            session.set_up(_in_precision(case, name))
            forces = []
            for precision in ("double", name):
                session.send(f"{_in_precision(case, precision).pair_commands}\nrun 0")
                forces.append(session.forces())
            row = {"workload": model.name, "atoms": system.atoms, "precision": name}
            row["force_error_meV_per_A"] = 1e3 * float(
                np.sqrt(np.mean(np.diff(forces, axis=0) ** 2))
            )
            drift = _drift(session, model, options.steps) if options.steps else {}
            rows.append(row | {"failed": False} | drift)
    return rows


def precision(options: Namespace) -> list[Row]:
    """The speed, force error and energy drift of `precision fast`, beside `mixed`.

    The error is the RMS over force components, against `double`, on a snapshot of each shipped
    model's dynamics. The drift is that of the NVE run which follows it.
    """
    rows = _speed(options)
    for name in options.shipped:
        rows += _accuracy(options, SHIPPED[name])
    return rows
