"""The ghosts' positions, brought by the halo in place of LAMMPS's relay."""

import re

import numpy as np
import pytest
from layouts import LAYOUTS, Layout, bar, last_state
from suite import CHARGES, DRIFT, HIPNN, NVE, ONE_BLOCK, SHEAR, SW, TORCH

from support.backends import CPU, on_backends
from support.lammps import measure

DIRECTLY = "positions travel directly"
kokkos_backends = on_backends("kk", "kkhost")

CASES = [
    ("unfolded", HIPNN),
    ("interior", CHARGES),
    ("overlapped", HIPNN),
    ("triclinic", TORCH),
    ("empty-ranks", ONE_BLOCK),
    ("partitions", SW),
    ("thin-subdomains", SW),
]


@pytest.mark.parametrize(("name", "model"), CASES, ids=[case[0] for case in CASES])
@kokkos_backends
def test_trajectory_equals_one_rank(lmp, backend, name, model):
    layout = LAYOUTS[name]
    direct = last_state(lmp, model, backend, layout, "off", "positions direct")
    assert DIRECTLY in direct.log or layout.partitions > 1  # which write to no screen
    model.assert_same(direct, last_state(lmp, model, CPU, Layout(1, shape=layout.shape), "on"))


def both_routes(lmp, backend, commands, system=SW.system, ranks=2):
    """The last step builds no list, so its ghosts have moved since they were made."""

    def state(route):
        script = f"newton off\nvariable route string {route}\n"
        script += SW.script(lmp, backend, system, f"positions {route}")
        script += f"{DRIFT}neigh_modify every 4 delay 0 check no\ntimestep 0.0005\n{commands}\n"
        return lmp.run(script + measure(steps=11), backend, ranks).state()

    direct, relayed = state("direct"), state("lammps")
    assert DIRECTLY not in relayed.log
    SW.assert_same(direct, relayed)
    return direct


@pytest.mark.parametrize(
    "commands",
    [
        "unfix move\nfix move all npt temp 300 300 0.1 aniso 0 0 0.05",
        "change_box all triclinic\nfix shear all deform 1 xy erate 3 yz erate 2 xz erate 1 flip no",
        "comm_style tiled\nbalance 0.9 rcb",
        "minimize 0 0 3 9\nreset_timestep 0",
        "run 3 post no\nrun 3 pre no post no",
        'run 2 post no\nif "${route} == direct" then "unfix HALO_POSITIONS"',
        "run 2 post no\ncomm_style tiled",
    ],
    ids=["npt", "shear", "tiled", "minimize", "runs", "unfix", "new-comm"],
)
@kokkos_backends
def test_other_commands_do_not_notice(lmp, backend, commands):
    assert DIRECTLY in both_routes(lmp, backend, commands, bar(SW.system)).log


@pytest.mark.parametrize("ranks", [1, 3])
@kokkos_backends
def test_ghosts_beyond_the_models_list_move_too(lmp, backend, ranks):
    """They are images from two cells away."""
    commands = """comm_modify cutoff 14
        compute pairs all rdf 200 cutoff 13
        fix pairs all ave/time 11 1 11 c_pairs[2] mode vector start 11 file ${route}.rdf"""
    assert DIRECTLY in both_routes(lmp, backend, commands, SW.system.deformed(SHEAR), ranks).log
    direct, relayed = (
        np.loadtxt(lmp.folder / f"{route}.rdf", skiprows=4)[:, 1] for route in ("direct", "lammps")
    )
    assert relayed[-20:].any()
    np.testing.assert_array_equal(direct, relayed)


@pytest.mark.parametrize(
    "commands",
    [
        "comm_modify vel yes",
        "fix flux all halo/flux 5",
        "comm_style tiled\nfix balance all balance 4 0.9 rcb",
    ],
    ids=["velocities", "pre-force", "pre-exchange"],
)
@kokkos_backends
def test_lammps_keeps_the_positions_where_others_need_its_relay(lmp, backend, commands):
    log = both_routes(lmp, backend, commands, bar(SW.system)).log
    assert DIRECTLY not in log
    assert "positions direct has no effect" in log


@kokkos_backends
def test_a_later_style_gets_its_ghosts_from_lammps(lmp, backend):
    commands = "run 2 post no\npair_style zbl 2 4\npair_coeff * * 48 48"
    both_routes(lmp, backend, commands)


@kokkos_backends
def test_they_take_one_round(lmp, backend):
    def rounds(route):
        script = "newton off\n" + SW.script(lmp, backend, keywords=f"positions {route} profile yes")
        log = lmp.run(f"{script}{NVE}neigh_modify once yes\nrun 99", backend, ranks=2).log
        return float(re.search(r"(\S+) rounds", log)[1])

    assert rounds("direct") - rounds("lammps") == pytest.approx(1, abs=0.02)


@on_backends("kk")
def test_several_gpus_send_them_unasked(lmp, backend):
    script = HIPNN.script(lmp, backend) + DRIFT + "run 2"
    assert DIRECTLY in lmp.run(script, backend, ranks=2).log
    assert DIRECTLY not in lmp.run(script, backend).log
