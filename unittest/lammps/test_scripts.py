"""Whatever a script does, its last step equals a fresh run of the reference kernels on one rank."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pytest
from suite import (
    CHARGES,
    DATA,
    DRIFT,
    ENSEMBLE,
    HIPNN,
    NVE,
    SHEAR,
    SW,
    TILED,
    TORCH,
    Model,
    fast_backends,
    on_models,
    water,
)

from support.backends import CPU, KK_HOST, REFERENCE, kokkos_apis, on_backends
from support.lammps import assert_same, measure


def in_vacuum(system, pbc=(True, True, True)):
    cell = system.cell * np.where(pbc, 1, 3)[:, None]
    cell[2, 2] = 60
    return replace(system, positions=system.positions + np.where(pbc, 0.2, 3), cell=cell, pbc=pbc)


def first_atoms(count):
    def keep(system):
        few = replace(system, symbols=system.symbols[:count], positions=system.positions[:count])
        return replace(few, cell=np.eye(3) * 30)

    return keep


@dataclass(frozen=True)
class Script:
    ranks: int = 1
    after: str = ""  # after pair_coeff
    steps: int = 0
    before: str = ""  # before the box
    keywords: str = ""
    shape: Callable = lambda system: system
    boundary: str = ""
    kokkos: bool = True  # whether LAMMPS offers it under Kokkos
    sign: str = ""  # a condition which shows that the script did what it is here for


MOVED = "c_moved>2"
SCRIPTS = {
    "1-rank": Script(1, DRIFT, 30, sign=MOVED),
    "2-ranks": Script(2, NVE + "velocity all set 20 15 10 sum yes", 200, sign=MOVED),
    "3-ranks": Script(3, DRIFT, 30, sign=MOVED),
    "8-ranks": Script(8, DRIFT, 10, shape=lambda system: system.deformed(SHEAR)),
    "tiled": Script(3, DRIFT + TILED, 30, sign=MOVED),
    "unfolded": Script(1, DRIFT, 10, keywords="fold no"),
    "unfolded-2-ranks": Script(2, DRIFT, 10, keywords="fold no"),
    "newton-off": Script(1, DRIFT, 10, before="newton off"),
    "newton-off-3-ranks": Script(3, DRIFT, 10, before="newton off"),
    "newton-off-tiled": Script(3, DRIFT + TILED, 10, before="newton off", keywords="fold no"),
    "relayed": Script(3, DRIFT + TILED, 10, before="newton off", keywords="exchange lammps"),
    "newton-bonds-only": Script(2, DRIFT, 10, before="newton off on", kokkos=False),
    "thin-subdomains": Script(8, before="processors 1 1 8"),
    "slab": Script(4, NVE, 5, before="processors 1 1 4", shape=in_vacuum),
    "slab-newton-off": Script(4, NVE, 5, before="newton off\nprocessors 1 1 4", shape=in_vacuum),
    "one-atom": Script(2, "fix move all nve", 2, shape=first_atoms(1)),
    "no-atoms": Script(2, "fix move all nve", 2, shape=first_atoms(0)),
    "fixed-walls": Script(2, NVE, 10, shape=lambda system: in_vacuum(system, (False,) * 3)),
    "shrink-wrapped": Script(
        2, DRIFT, 10, shape=lambda system: in_vacuum(system, (False,) * 3), boundary="s s s"
    ),
    "other-lists": Script(2, DRIFT + "neighbor 0.7 nsq\natom_modify sort 2 1.0", 10, kokkos=False),
    "npt-compression": Script(
        2,
        "velocity all create 300 7 loop geom\nfix move all npt temp 300 300 0.1 iso 3e5 3e5 0.1",
        40,
        sign="abs(vol/v_first_volume-1)>0.002",
    ),
    "box-relax": Script(
        2,
        "fix relax all box/relax aniso 0 vmax 0.002\nminimize 0 0 8 30\nunfix relax",
        sign="vol!=v_first_volume",
    ),
    "respa": Script(2, DRIFT + "run_style respa 2 2 pair 2", 10, kokkos=False),
    "deposit": Script(
        2,
        NVE + "region sky block EDGE EDGE EDGE EDGE 9 14\n"
        "fix rain all deposit 3 1 3 11 region sky near 2.2 vz -20 -20",
        10,
        shape=in_vacuum,
        sign="atoms==v_first_atoms+3",
    ),
    "delete-atoms": Script(
        2,
        NVE + "run 2 post no\ngroup few id 2 5 9\ndelete_atoms group few",
        2,
        sign="atoms==v_first_atoms-3",
    ),
    "set-type": Script(2, NVE + "run 2 post no\nset atom 1*5 type 2", 2),
    "atom-swap": Script(
        2, "fix swap all atom/swap 1 2 3 1e8 ke no types 1 2", 3, sign="f_swap[2]>0"
    ),
    "gcmc": Script(
        1,
        "fix mc all gcmc 1 3 1 2 3 1e6 0 0.2 full_energy overlap_cutoff 0.7",
        3,
        shape=in_vacuum,
        sign="f_mc[4]+f_mc[6]>0",
    ),
}


def assert_ends_like_a_fresh_run(lmp, model, backend, script, **options):
    """Returns the last state."""
    system = script.shape(model.system)
    read = system.read_commands(lmp.folder, model.elements)
    if script.boundary:
        read = read.replace("boundary f f f", f"boundary {script.boundary}")
    lines = [
        script.before,
        read + model.commands(backend, script.keywords),
        "variable first_volume equal $(vol)\nvariable first_atoms equal $(atoms)",
        "compute shift all displace/atom\ncompute moved all reduce ave c_shift[4]"
        * (script.sign == MOVED),
        script.after,
        measure(steps=script.steps),
        f'print "sign $({script.sign or 1})"\nwrite_data final.data nocoeff nofix',
    ]
    run = lmp.run("\n".join(lines), backend, script.ranks, **options)
    assert run.values("sign") == 1
    state = run.state()

    read = read.replace("system.data", "final.data")
    fresh = lmp.run(read + model.commands(REFERENCE) + measure(), REFERENCE).state()
    # A shrink-wrapped box has changed its volume, but the virial does not depend on that.
    model.assert_same(state, fresh)
    return state


@pytest.mark.parametrize("name", SCRIPTS)
@on_models()
@fast_backends
def test_script(lmp, backend, model, name):
    if backend.kokkos and not SCRIPTS[name].kokkos:
        pytest.skip("LAMMPS does not offer this under Kokkos")
    if backend.kokkos and model is TORCH and SCRIPTS[name].ranks > 3:
        pytest.skip("loading LibTorch on so many ranks takes long; plain halo covers it")
    assert_ends_like_a_fresh_run(lmp, model, backend, SCRIPTS[name])


@pytest.mark.parametrize("ranks", [1, 2])
@on_models(SW, HIPNN, CHARGES, TORCH, ENSEMBLE)
@fast_backends
def test_trajectory_equals_the_reference(lmp, backend, model, ranks):
    """Steps that ask for forces alone take a path of their own, which a last state cannot show."""

    def last_state(backend, ranks):
        script = model.script(lmp, backend) + DRIFT + measure(steps=20)
        return lmp.run(script, backend, ranks).state()

    model.assert_same(last_state(backend, ranks), last_state(REFERENCE, 1))


@on_models(SW, HIPNN)
@on_backends("cpu", "kkhost")
def test_threads_follow_lammps(lmp, backend, model):
    # Under Kokkos, LAMMPS has Kokkos's threads, and a serial Kokkos has only one.
    threads = 1 if backend.kokkos and "OpenMP" not in kokkos_apis(backend.executable()) else 2
    if backend is KK_HOST:
        backend = replace(backend, flags=("-k", "on", "t", str(threads), "-sf", "kk"))
    environment = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    state = assert_ends_like_a_fresh_run(lmp, model, backend, Script(1, DRIFT, 5), env=environment)
    assert f"cpu ({threads} thread" in state.log


@pytest.mark.parametrize(
    "package", ["neigh half newton on", "neigh full newton off", "neigh half comm no"]
)
@on_models(SW, HIPNN)
@on_backends("kk", "kkhost")
def test_package_options(lmp, backend, model, package):
    flags = ("-pk", "kokkos", *package.split())
    assert_ends_like_a_fresh_run(lmp, model, backend, Script(2, DRIFT, 10), flags=flags)


@pytest.mark.parametrize(
    "style", ["halo/kk/host", "halo/kk/device", "halo/kk device cpu", "halo/kk kernels reference"]
)
@on_backends("kk", "kkhost")
def test_kokkos_variants(lmp, backend, style):
    def run(backend, style):
        script = HIPNN.script(lmp, backend).replace("pair_style halo", f"pair_style {style}")
        return lmp.run(script + DRIFT + measure(steps=5), backend).state()

    state = run(backend, style)
    assert ("device cuda" in state.log) == (backend.gpu and style == "halo/kk/device")
    assert_same(state, run(CPU, "halo"))


@pytest.mark.parametrize("precision", ["double", "mixed"])
@pytest.mark.parametrize(
    ("name", "route"),
    [(name, "lammps") for name in ("3-ranks", "newton-off-tiled", "unfolded")]
    + [("3-ranks", "direct")],
)
@fast_backends
def test_rows_wider_than_a_message(lmp, backend, name, route, precision):
    tolerance = 1e-9 if precision == "double" else 1e-4
    model = Model("wide", DATA / "wide-rows.hipnn", water(), precision, tolerance)
    keywords = f"{SCRIPTS[name].keywords} exchange {route}"
    script = replace(SCRIPTS[name], steps=1, sign="", keywords=keywords)
    assert_ends_like_a_fresh_run(lmp, model, backend, script)
