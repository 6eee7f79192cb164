"""The direct halo: its results, its messages, and where its buffers lie."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from layouts import LAYOUTS, assert_routes_equal_one_rank, bar
from suite import CHARGES, ENSEMBLE, HIPNN, NVE, ONE_BLOCK, SW, fast_backends

from pair_halo import model_file
from support.backends import CPU, CUDA, KK, on_backends
from support.lammps import measure
from support.requirements import skip_for_want_of
from support.systems import System

# every_layout.py has all combinations.
CASES = [
    ("unfolded", HIPNN, "off"),
    ("interior", CHARGES, "off"),
    ("overlapped", ONE_BLOCK, "off"),
    ("tiled", HIPNN, "on"),
    ("triclinic", ENSEMBLE, "off"),
    ("empty-ranks", HIPNN, "off"),
    ("null-types", SW, "off"),
    ("two-styles", HIPNN, "off"),
    ("partitions", HIPNN, "off"),
    ("thin-subdomains", HIPNN, "off"),
]


@pytest.mark.parametrize(("name", "model", "newton"), CASES, ids=[case[0] for case in CASES])
@on_backends("cpu", "cuda", "kk")
def test_routes_equal_one_rank(lmp, backend, name, model, newton):
    assert_routes_equal_one_rank(lmp, model, backend, LAYOUTS[name], newton)


def profiled(lmp, model, system, ranks, before="", keywords="", backend=CPU):
    script = before + "\n" + model.script(lmp, backend, system, f"{keywords} profile yes")
    script += "neighbor 0.5 bin\nneigh_modify delay 9\nfix move all nve\ntimestep 1e-9\n"
    return lmp.run(script + "run 4 post no", backend, ranks).log


def traffic(log):
    """Messages, bytes and rounds, for each rank and step."""
    line = re.search("Halo per rank and evaluation: (.*)", log)[1]
    return [float(number) for number in re.findall(r"([\d.e+]+) [a-z]", line)]


@pytest.mark.parametrize(
    ("model", "newton", "rounds"),
    [(HIPNN, "off", 3), (HIPNN, "on", 2), (ENSEMBLE, "off", 3), (SW, "off", 1)],
)
def test_rounds_do_not_depend_on_the_hops(lmp, model, newton, rounds):
    log = profiled(lmp, model, model.system, 4, f"newton {newton}\nprocessors 1 1 4")
    messages, _, found = traffic(log)
    assert found == rounds
    assert messages <= 3 * rounds  # one for each other rank


def test_only_listed_rows_travel_and_each_once(lmp):
    """Each of the first two atoms is listed twice by the other. The third is a ghost, unlisted."""
    cell = [[8, 0, 0], [0, 30, 0], [0, 0, 30]]
    system = System(("Cd", "Te", "Te"), [[2, 5, 5], [6, 5, 5], [5, 20, 20]], cell)
    log = profiled(lmp, SW, system, 2, "newton off\nprocessors 2 1 1")
    assert traffic(log) == [1, 3 * 8, 1]


def with_a_shorter_second_block(lmp, cutoff):
    content = model_file.read(Path(__file__).parents[3] / "potentials" / HIPNN.file)
    content.model["networks"][0]["blocks"][1]["cutoff"] = cutoff
    model_file.write(lmp.folder / "short.hipnn", content)
    return replace(HIPNN, file=lmp.folder / "short.hipnn")


@fast_backends
def test_features_travel_only_within_their_blocks_cutoff(lmp, backend):
    """Two atoms on two ranks, in each other's list. A message with no row has 16 bytes of slots."""

    def bytes_sent(model, distance):
        positions = [[14, 5, 5], [14 + distance, 5, 5]]
        system = System(("O", "H"), positions, [[30, 0, 0], [0, 10, 0], [0, 0, 10]])
        before = "newton off\nprocessors 2 1 1"
        log = profiled(lmp, model, system, 2, before, "positions lammps", backend)
        return traffic(log)[1] - (4 if backend.gpu else 3) * 8  # less the force

    short = with_a_shorter_second_block(lmp, 3.0)
    assert bytes_sent(HIPNN, 4.5) == bytes_sent(short, 2.9) > 16
    assert bytes_sent(HIPNN, 4.7) == bytes_sent(short, 3.1) == 16


@on_backends("cpu", "kk")
def test_a_shorter_second_block_equals_one_rank(lmp, backend):
    model = with_a_shorter_second_block(lmp, 3.0)
    assert_routes_equal_one_rank(lmp, model, backend, LAYOUTS["interior"], "off")


@fast_backends
def test_interior_is_computed_while_messages_travel(lmp, backend):
    profiled(lmp, HIPNN, bar(HIPNN.system), 2, "newton off", "trace t", backend)
    names = [event["name"] for event in json.loads((lmp.folder / "t").read_text())]
    step = " ".join(name.partition(" (")[0] for name in names[: names.index("pair halo")])
    assert len(re.findall("halo start (interior [a-z+]+ )+(energies )?halo wait", step)) == 3


@pytest.mark.parametrize("route", ["direct", "lammps"])
def test_profile_shows_waiting_and_imbalance(lmp, route):
    full = HIPNN.system.repeated(2, 2, 2)
    half_empty = replace(full, cell=full.cell * [[4], [1], [1]])
    log = profiled(lmp, HIPNN, half_empty, 2, "processors 2 1 1", f"exchange {route} trace t")
    assert float(re.search(r"Waiting for the halo: avg \S+ ms, max (\S+) ms", log)[1]) > 0
    signs = {"pair halo": 1, "new list": -1, "halo wait": -1}
    work = [0, 0]
    for event in json.loads((lmp.folder / "t").read_text()):
        work[event["pid"]] += signs.get(event["name"].partition(" (")[0], 0) * event.get("dur", 0)
    imbalance = float(re.search(r"Imbalance: .* (\S+)% above the average", log)[1])
    assert imbalance == pytest.approx(100 * (2 * max(work) / sum(work) - 1), abs=0.1)


@pytest.mark.parametrize("route", ["direct", "lammps"])
def test_a_rank_that_fails_alone_stops_those_that_wait_for_it(lmp, route):
    system = bar(HIPNN.system)
    script = HIPNN.script(lmp, CPU, system, f"exchange {route}")
    script += "run 0 post no\nset atom 1*2 x 7 y 3 z 3\nrun 2"
    assert "atoms 1 and 2 are on one spot" in lmp.error(script, ranks=2, fresh=True, timeout=30)


def buffers(lmp, backend, keywords="", after=""):
    """Where the log says they lie, in a run on two ranks that gives the right result."""
    script = HIPNN.script(lmp, backend, keywords=keywords) + NVE + after
    state = lmp.run(script + measure(), backend, ranks=2).state()
    HIPNN.assert_same(state, HIPNN.expected(lmp))
    return re.search("exchange direct, from buffers (.*)", state.log)[1]


@fast_backends
def test_pack_host_keeps_the_buffers_on_the_host(lmp, backend):
    expected = "in pinned host memory" if backend.gpu else "on the host"
    assert buffers(lmp, backend, "pack host", "comm_style tiled") == expected


@pytest.mark.parametrize("comm_style", ["brick", "tiled"])
@on_backends("cuda", "kk")
def test_cuda_aware_mpi_gets_the_buffers_of_the_gpu(lmp, backend, comm_style):
    if buffers(lmp, CUDA) != "on the GPU":
        skip_for_want_of("cuda-mpi", "needs a CUDA-aware MPI")
    assert buffers(lmp, backend, after=f"comm_style {comm_style}") == "on the GPU"


@pytest.mark.gpu
def test_mpi_can_release_the_buffers_of_plain_halo(lmp):
    """Open MPI warns in MPI_Finalize if no GPU is current then."""
    log = lmp.run(HIPNN.script(lmp, CUDA) + "run 0", CUDA, ranks=2, fresh=True).log
    assert "Total wall time" in log
    assert "cuIpcCloseMemHandle" not in log


@pytest.mark.gpu
def test_gpu_aware_on_with_another_mpi_is_an_error(lmp):
    """The variables switch CUDA support off in Open MPI 4 and in MPICH, where it is built in."""
    env = {"OMPI_MCA_opal_cuda_support": "0", "OMPI_MCA_btl": "self,vader"}
    env["MPIR_CVAR_ENABLE_GPU"] = "0"
    script = HIPNN.script(lmp, KK) + NVE + measure()
    flags = ("-pk", "kokkos", "gpu/aware", "on")
    assert "this MPI is not CUDA-aware" in lmp.error(script, KK, 2, flags=flags, env=env)
    flags += ("comm/exchange", "no", "comm/forward", "no")  # LAMMPS then sends from the host
    run = lmp.run(script, KK, 2, flags=flags, env=env)
    assert "in pinned host memory" in run.log
    HIPNN.assert_same(run.state(), HIPNN.expected(lmp))
