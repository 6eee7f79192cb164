"""Bad input gives one error that names its cause, on any number of ranks."""

import re
import shutil
import subprocess
import zipfile
from dataclasses import replace

import pytest
from suite import (
    DATA,
    HIPNN,
    SW,
    TORCH,
    Model,
    fast_backends,
    on_models,
    second_rank_elsewhere,
    water,
)

from support.backends import CPU, has_gpu, on_backends, plugin_folder
from support.systems import diamond

BOX = "units metal\nregion box block 0 9 0 9 0 9\ncreate_box 2 box\nmass * 1\n"
WATER = BOX + "pair_style halo device cpu\npair_coeff * * "

# script, ranks, what the message must say
BAD_SCRIPTS = {
    "keyword": ("pair_style halo precison double", 2, "'precison'"),
    "value": ("pair_style halo precision single", 1, "precision: expected mixed or double"),
    "missing-value": ("pair_style halo zbl 1.0", 1, "zbl: a value is missing"),
    "number": ("pair_style halo memory 4GB", 1, "memory: expected a number but found '4GB'"),
    "reference-on-gpu": ("pair_style halo device cuda kernels reference", 1, "kernels reference"),
    "foreign-keyword": (WATER.replace("cpu", "cpu maxdelcs 0 1") + "water.hipnn O H", 1, "maxdel"),
    "missing-file": (WATER + "nowhere.hipnn O H", 3, "nowhere.hipnn"),
    "truncated-file": (WATER + "half.hipnn O H", 3, "half.hipnn"),
    "foreign-file": (WATER + "picture.png O H", 2, "picture.png"),
    "checkpoint": (WATER + "best_model.pt O H", 2, "best_model.pt.*pair-halo export"),
    "folder": (WATER + ". O H", 1, r"\.: "),
    "unknown-element": (WATER + "water.hipnn O Xx", 2, r"Xx.*O,? H"),
    "no-elements": (WATER + "water.hipnn", 2, "2 atom types.*elements O H"),
    "all-null": (WATER + "water.hipnn NULL NULL", 1, "every atom type to NULL"),
    "parameter": (WATER + "negative.sw Si Si", 2, r"negative.sw.*2.*sigma"),
    "trace-path": (
        WATER.replace("cpu", "cpu trace no/such.json") + "water.hipnn O H\nrun 0",
        2,
        "no/such.json",
    ),
    "new-model-without-setup": (
        WATER + "water.hipnn O H\nrun 0\npair_coeff * * water.hipnn H O\nrun 1 pre no",
        1,
        "pre yes",
    ),
}


@pytest.mark.parametrize("name", BAD_SCRIPTS)
def test_bad_script(lmp, name):
    script, ranks, expected = BAD_SCRIPTS[name]
    (lmp.folder / "half.hipnn").write_bytes((DATA / "ensemble.hipnn").read_bytes()[:20000])
    (lmp.folder / "negative.sw").write_text("\nSi Si Si 2.2 -2.1 1.8 21 1.2 -0.33 7 0.6 4 0 0\n")
    (lmp.folder / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    with zipfile.ZipFile(lmp.folder / "best_model.pt", "w") as checkpoint:
        checkpoint.writestr("best_model/data.pkl", b"\x80\x02}.")
        checkpoint.writestr("best_model/version", "3\n")
    assert re.search(expected, lmp.error(script, ranks=ranks, fresh=True))


def test_device_cuda_without_a_gpu(lmp):
    script = WATER.replace("cpu", "cuda") + "water.hipnn O H\nrun 0"
    assert "no GPU" in lmp.error(script, ranks=2, env={"CUDA_VISIBLE_DEVICES": ""})


def test_device_auto_takes_a_gpu_if_there_is_one(lmp):
    log = lmp.run(WATER.replace(" device cpu", "") + "water.hipnn O H\nrun 0\nrun 0", ranks=2).log
    (line,) = re.findall(r"model water.hipnn: Hipnn.*\n.*cutoff 4.6, layers 2, units .*\n(.*)", log)
    assert ("device cuda" if has_gpu() else "device cpu") in line
    assert re.search(r"precision mixed, kernels fused, memory \S+ kB per atom", line)


def test_file_that_one_rank_lacks_stops_all(lmp):
    """As when a node has no copy."""
    shutil.copy(DATA / "ensemble.hipnn", lmp.folder / "local.hipnn")
    script = WATER + "local.hipnn O H"
    message = lmp.error(script, ranks=2, env=second_rank_elsewhere(lmp))
    assert re.search("local.hipnn.*on rank 1", message)


@pytest.mark.parametrize("ranks", [1, 2])
@on_models(SW, HIPNN, TORCH)
@fast_backends
def test_atoms_on_one_spot_are_named(lmp, backend, model, ranks):
    positions = model.system.positions.copy()
    positions[10] = positions[3]
    script = model.script(lmp, backend, replace(model.system, positions=positions))
    assert "atoms 4 and 11 " in lmp.error(script + "run 0", backend, ranks, fresh=True)


@on_models(SW, HIPNN)
@fast_backends
def test_position_that_becomes_nan_is_named(lmp, backend, model):
    # inf - inf, which LAMMPS's own checks let through as long as it builds no list.
    script = f"""{model.script(lmp, backend)}
        group victim id 7
        variable nan equal (1e308*step*10)-(1e308*step*10)
        fix push victim addforce v_nan 0 0
        fix move all nve
        run 20"""
    message = lmp.error(script, backend, ranks=2, fresh=True)
    assert re.search(r"atoms? (\d+ and )?7 .*not finite", message)


@fast_backends
def test_too_little_memory_says_how_much_is_needed(lmp, backend):
    script = HIPNN.script(lmp, backend, water().repeated(2, 2, 2), "memory 1e-5")
    assert re.search(r"need \d+ bytes", lmp.error(script + "run 0", backend, fresh=True))


def test_ghost_rows_beyond_two_to_the_31_are_refused(lmp):
    model = Model("wide", DATA / "wide-rows.hipnn", diamond("O", "H", 4.0))
    script = model.script(lmp, CPU, keywords="exchange lammps")
    script += "comm_modify cutoff 178\nneighbor 0.1 nsq\nrun 0"
    assert "overflow LAMMPS's message buffers" in lmp.error(script, fresh=True)


def test_clear_and_reload_does_not_grow(lmp):
    one_load = WATER + "water.hipnn O H\ncreate_atoms 1 random 6 1 NULL overlap 1\nrun 0 post no\n"
    script = f"""variable i loop 500
        label again
        clear
        {one_load}
        if "$i == 50 || $i == 500" then "info memory"
        next i
        jump SELF again"""
    early, late = re.findall(r"Maximum resident set size: (\S+) M", lmp.run(script, fresh=True).log)
    assert float(late) < float(early) + 3  # one model is 0.1 MB


# Stands in front of LAMMPS's C interface, so that the loader meets another build.
OTHER_BUILDS = {
    "version": ("int lammps_version(void* lmp) { return 20190807; }", "has version 20190807"),
    "sizes": ("int lammps_extract_setting(void* lmp, char* name) { return 4; }", "smallsmall"),
    "mpi": ("int lammps_config_has_mpi_support() { return 0; }", "this one has no MPI"),
}


def preloading(lmp, source):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library = lmp.folder / "other.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=source.encode(), check=True)
    return {"LD_PRELOAD": str(library)}


@pytest.mark.parametrize("name", OTHER_BUILDS)
def test_other_lammps_is_explained_when_the_style_is_used(lmp, name):
    source, expected = OTHER_BUILDS[name]
    script = BOX + "pair_style zero 1\npair_coeff * *\nrun 0\npair_style halo"
    assert expected in lmp.error(script, env=preloading(lmp, source))


@on_backends("kk", "kkhost")
def test_other_kokkos_is_explained(lmp, backend):
    source = "int lammps_config_accelerator(char* package, char* kind, char* name) { return 1; }"
    message = lmp.error("pair_style halo", backend, env=preloading(lmp, source))
    assert "halo/kk cannot be used: the plugin was built for a Kokkos without" in message


def test_loader_follows_a_link_and_explains_a_lone_copy(lmp):
    CPU.executable()
    only_here = {"LAMMPS_PLUGIN_PATH": str(lmp.folder)}
    loader = lmp.folder / "haloplugin.so"
    loader.symlink_to(plugin_folder() / loader.name)
    assert "model water.hipnn" in lmp.run(WATER + "water.hipnn O H\nrun 0", env=only_here).log
    loader.unlink()
    shutil.copy(plugin_folder() / loader.name, loader)
    assert "libpair_halo.so" in lmp.error("pair_style halo", env=only_here)


def test_halo_kk_without_kokkos_is_explained(lmp):
    message = lmp.error("pair_style halo/kk", fresh=True)
    assert re.search("no KOKKOS package|-k on|without Kokkos", message)
