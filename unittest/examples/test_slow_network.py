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
from workloads import SILICON  # noqa: E402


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


def test_direct_halo_of_eight_ranks_sends_a_fifth_less(network):
    case = silicon(4000, (2, 2, 2))
    relayed_messages, relayed = network.traffic(replace(case, keywords="exchange lammps"))
    messages, direct = network.traffic(case)
    assert relayed_messages == 6 + 3 * 6
    assert messages == 6 + 3 * 7
    assert direct < 0.8 * relayed
