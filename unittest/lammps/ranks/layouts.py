"""Ways to split a system over ranks, and the check of both routes of the halo on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from suite import CHARGES, HIPNN, NVE, SHEAR, TILED

from support.backends import CPU
from support.lammps import measure

STEPS = 200
MOTION = NVE + "velocity all set 20 15 10 sum yes\ntimestep 0.0005\n"  # atoms change their ranks


def bar(system):
    """Long enough for each of two ranks to have interior atoms."""
    return system.repeated(round(30 / system.cell[0, 0]), 1, 1)


def slab(system):
    return replace(system, cell=np.diag([*np.diag(system.cell)[:2], 60]))


def with_guests(system):
    positions = np.vstack([system.positions, system.positions[::5] + 0.9])
    guests = "X" * (len(positions) - len(system.symbols))
    return replace(system, symbols=(*system.symbols, *guests), positions=positions)


def alone(model, backend, keywords):
    return model.commands(backend, keywords)


def beside_null_atoms(model, backend, keywords):
    return f"""pair_style hybrid {model.style(backend, keywords)} zbl 0.1 0.2
        {model.coeff(*model.elements, "NULL", substyle="halo")}
        pair_coeff * 3 zbl 1 1"""


def with_a_second_model(model, backend, keywords):
    other = CHARGES if model is HIPNN else HIPNN
    styles = " ".join(each.style(backend, keywords) for each in (model, other))
    return f"""pair_style hybrid/overlay {styles}
        {model.coeff(substyle="halo 1")}
        {other.coeff(substyle="halo 2")}"""


@dataclass(frozen=True)
class Layout:
    ranks: int
    grid: str = "* * *"
    shape: Callable = lambda system: system
    styles: Callable = alone
    keywords: str = ""
    after: str = ""
    partitions: int = 1


LAYOUTS = {
    "unfolded": Layout(1, shape=bar, keywords="fold no"),
    "interior": Layout(2, shape=bar),
    "overlapped": Layout(2, shape=bar, keywords="overlap yes"),
    "tiled": Layout(3, shape=bar, after=TILED),
    "triclinic": Layout(4, shape=lambda system: system.deformed(SHEAR)),
    "empty-ranks": Layout(4, "1 1 4", shape=slab),
    "null-types": Layout(2, shape=with_guests, styles=beside_null_atoms),
    "two-styles": Layout(2, styles=with_a_second_model),
    "partitions": Layout(2, partitions=2),
    "five": Layout(5, shape=bar, keywords="fold no"),
    "six-tiled": Layout(6, after=TILED),
    "seven": Layout(7),
    "eight": Layout(8, "2 2 2"),
    "thin-subdomains": Layout(8, "1 1 8"),
}


def last_state(lmp, model, backend, layout, newton, keywords=""):
    backend.executable()
    script = f"""newton {newton}
        processors {layout.grid}
        {layout.shape(model.system).read_commands(lmp.folder)}
        {layout.styles(model, backend, f"{layout.keywords} {keywords}")}
        {MOTION}{layout.after}"""
    flags = ("-pk", "kokkos", "neigh", "half") if backend.kokkos and newton == "on" else ()
    if layout.partitions == 1:
        return lmp.run(script + measure(steps=STEPS), backend, layout.ranks, flags=flags).state()
    # The first partition stops early, and the ranks of the second are not numbered from 0 in all.
    script += "variable which world first state\nvariable steps world 3 0\nrun ${steps}"
    (lmp.folder / "in.second").write_text(measure(steps=STEPS))
    script += '\nif "${which} == state" then "include in.second"'
    flags += ("-partition", f"2x{layout.ranks}", "-pscreen", "none")
    return lmp.run(script, backend, 2 * layout.ranks, flags=flags, fresh=True).state()


def assert_routes_equal_one_rank(lmp, model, backend, layout, newton):
    expected = last_state(
        lmp, model, CPU, Layout(1, shape=layout.shape, styles=layout.styles), "on"
    )
    # Ranks that share a GPU take turns on it, which makes the relay's many small copies slow.
    relayed = last_state(
        lmp, model, CPU if backend.gpu else backend, layout, newton, "exchange lammps"
    )
    direct = last_state(lmp, model, backend, layout, newton)
    assert "exchange direct" not in relayed.log
    assert "exchange lammps," not in direct.log
    for state, other in ((direct, expected), (direct, relayed)):
        model.assert_same(state, other)
