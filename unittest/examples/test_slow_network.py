"""The benchmark's MPI layer, and what it counts of the halo."""

import shutil
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from support.backends import CPU
from support.processes import MPI_DEFAULTS
from support.requirements import skip_for_want_of

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "bench/hipnn"))

from session import Case, Session  # noqa: E402
from slow_network import SlowNetwork  # noqa: E402
from workloads import SILICON, WATER_GRID  # noqa: E402


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    CPU.executable()
    if not shutil.which("mpicxx"):
        skip_for_want_of("mpi", "needs mpicxx")
    return SlowNetwork(tmp_path_factory.mktemp("network"))


def silicon(atoms, grid):
    system = SILICON.build(atoms).repeated(*grid)
    case = Case("silicon", ROOT / "potentials/Si.hipnn", system, "cpu", grid=grid)
    return replace(case, preamble="newton off", environment=MPI_DEFAULTS)


def test_a_step_pays_the_delay_of_each_round(network):
    """Two swaps of positions, and three rounds of the halo. A busy machine only adds to that."""
    with closing(Session(network.delayed(silicon(64, (2, 1, 1)), 10))) as session:
        session.set_up()
        assert session.run(5)[0] > 4.5 * 10e-3


def test_direct_halo_of_eight_ranks_sends_three_tenths_less(network):
    case = silicon(4000, (2, 2, 2))
    relayed = network.traffic(replace(case, keywords="exchange lammps"))
    direct = network.traffic(case)
    assert relayed.messages == 6 + 3 * 6
    assert direct.messages == 6 + 3 * 7
    assert direct.world_messages == 6  # LAMMPS's positions; the halo has a communicator of its own
    assert direct.bytes < 0.7 * relayed.bytes


def in_a_row(model, system, ranks):
    """Each rank has two neighbours, however many there are, and builds a list in every step."""
    grid = (ranks, 1, 1)
    case = replace(silicon(64, grid), model=ROOT / "potentials" / model)
    dynamics = "neigh_modify every 1 delay 0 check no"
    return replace(case, system=system.repeated(*grid), dynamics=dynamics)


def test_a_list_build_costs_the_same_on_more_ranks(network):
    few, many = (network.traffic(in_a_row("Si.hipnn", SILICON.build(64), n)) for n in (3, 6))
    assert few.wide_collectives == 0
    assert few.messages - few.world_messages == 2 * (1 + 3)  # the plan, and three rounds
    assert many == few


def test_only_a_meshs_transposes_reach_all_ranks(network):
    """The planes lie along the row of ranks, so charges go to the two neighbours alone."""
    cases = [in_a_row("water-coulomb.hipnn", WATER_GRID.build(81), n) for n in (4, 6)]
    few, many = (network.traffic(case) for case in cases)
    assert few.wide_collectives == many.wide_collectives == 0
    assert many.sums == few.sums
    assert many.messages - few.messages == 2 * (6 - 4)
