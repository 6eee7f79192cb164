"""Every setting takes effect on every kind of model, or the style says that it cannot."""

import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest
from suite import ENSEMBLE, HIPNN, NVE, SW, TORCH, fast_backends, on_models

from support.backends import CPU
from support.lammps import measure


def force_change(run, plain):
    return np.abs(run.state().forces - plain.state().forces).max()


def forces_differ(run, plain):
    return force_change(run, plain) > 1e-3


def differ_as_float32_rounds(run, plain):
    return 1e-9 < force_change(run, plain) < 1e-4


def uses_the_reference(run, plain):
    return (
        says(r"precision \w+, kernels reference")(run, plain)
        and 0 < force_change(run, plain) < 1e-4
    )


def energy_differs(run, plain):
    return abs(run.state().energy - plain.state().energy) > 0.1


def same_energy(run, plain):
    return run.state().energy == plain.state().energy


def needs_less_memory(run, plain):
    return run.state().kilobytes_per_atom < plain.state().kilobytes_per_atom


def sends_messages(run, _plain):
    return float(re.search(r"(\S+) messages", run.log)[1]) > 0


def is_whole(run, _plain):
    return "halo wait" in run.log and "halo start" not in run.log


def wrote_a_trace(run, _plain):
    return any(event["name"] == "pair halo" for event in json.loads((run.folder / "t").read_text()))


def says(pattern):
    return lambda run, plain: re.search(pattern, run.log) and not re.search(pattern, plain.log)


def warns(subject):
    return says(f"WARNING: Pair style halo: .*{subject} ha(s|ve) no effect")


REFUSED = None

# The words of pair_style, and what shows for Stillinger-Weber, HIP-NN and a Torch model.
KEYWORDS = {
    "device": ("device cuda", REFUSED, REFUSED, REFUSED),  # the test hides the GPUs
    "precision": ("precision {other}", *[differ_as_float32_rounds] * 3),
    "kernels": ("kernels reference", *[uses_the_reference] * 2, warns("kernels reference")),
    "memory": ("memory 0.003", warns("memory"), needs_less_memory, warns("memory")),
    "fold": ("fold no profile yes", sends_messages, sends_messages, sends_messages),
    "exchange": ("exchange lammps fold no", *[says("exchange lammps, through")] * 3),
    "positions": ("positions direct", *[warns("positions direct")] * 3),  # it is for halo/kk
    "overlap": (
        "overlap {overlap} fold no profile yes",
        warns("overlap yes"),
        is_whole,
        warns("overlap yes"),
    ),
    "pack": ("pack device", *[warns("pack device")] * 3),
    "neighbors": ("neighbors own", *[says("neighbors own, searched on the CPU")] * 3),
    "energy_zero": ("energy_zero isolated", same_energy, energy_differs, energy_differs),
    "profile": ("profile yes", *[says("time per stage")] * 3),
    "trace": ("trace t", wrote_a_trace, wrote_a_trace, wrote_a_trace),
    "zbl": ("zbl 0.8 1.2", REFUSED, forces_differ, REFUSED),
    "cut_coul": ("cut_coul 8", REFUSED, REFUSED, REFUSED),  # none has a long-range term
    "coul_accuracy": ("coul_accuracy 1e-6", REFUSED, REFUSED, REFUSED),
    "threebody": ("threebody off", forces_differ, REFUSED, REFUSED),
    "maxdelcs": ("maxdelcs 0 0.1", forces_differ, REFUSED, REFUSED),
    "gradient": ("gradient exact", warns("gradient"), REFUSED, REFUSED),
}


def test_the_table_has_every_keyword(lmp):
    listed = re.search(r"(device, .*?)( \(|$)", lmp.error("pair_style halo nonsense"))[1]
    assert set(re.split(", | and ", listed)) == set(KEYWORDS)


@pytest.mark.parametrize("keyword", KEYWORDS)
@on_models(SW, HIPNN, TORCH)
def test_keyword(lmp, model, keyword):
    words, *outcomes = KEYWORDS[keyword]
    shows = outcomes[["sw", "hipnn", "torch"].index(model.name)]
    model.style(CPU)
    system = model.system.repeated(3, 3, 3) if keyword == "memory" else model.system

    other, overlap = "mixed" if model is SW else "double", "no" if model is HIPNN else "yes"

    def script(words, name):
        # Without newton even a model of one layer exchanges something, which folding saves.
        return f"""newton off
            {system.read_commands(lmp.folder)}
            pair_style halo device cpu {words.format(other=other, overlap=overlap)}
            {model.coeff()}{NVE}{measure(name, steps=1)}"""

    if shows is REFUSED:
        assert keyword in lmp.error(script(words, "state"), env={"CUDA_VISIBLE_DEVICES": ""})
        return
    (lmp.folder / "plain").mkdir()
    plain = replace(lmp.run(script("", "plain/state")), folder=lmp.folder / "plain")
    assert "no effect" not in plain.log
    assert shows(lmp.run(script(words, "state")), plain)


@pytest.mark.parametrize(
    ("make", "cause"),
    [(os.mkfifo, "not a regular file"), (lambda path: path.touch(mode=0o444), "read-only")],
    ids=["pipe", "read-only"],
)
def test_a_trace_that_cannot_be_written_gets_a_warning(lmp, make, cause):
    make(lmp.folder / "t")
    before = (lmp.folder / "t").stat()
    log = lmp.run(SW.script(lmp, CPU, keywords="trace t") + "run 1", ranks=2).log
    assert log.count(f"cannot write the trace file t: it is {cause}") == 1
    assert (lmp.folder / "t").stat() == before


def test_a_trace_follows_a_link(lmp):
    (lmp.folder / "t").touch()
    (lmp.folder / "link").symlink_to("t")
    assert wrote_a_trace(lmp.run(SW.script(lmp, CPU, keywords="trace link") + "run 1"), None)


def adapt(value):
    return f"variable scale equal {value}\nfix scale all adapt 1 pair halo scale * * v_scale\n"


@pytest.mark.parametrize(("ranks", "newton"), [(1, ""), (2, ""), (2, "newton off\n")])
@on_models(SW, HIPNN, TORCH)
@fast_backends
def test_fix_adapt_scales_every_result(lmp, backend, model, ranks, newton):
    script = newton + model.script(lmp, backend) + adapt("1-0.25*step")
    state = lmp.run(script + measure(steps=3), backend, ranks).state()
    whole = model.expected(lmp)
    names = ("energy", "virial", "forces", "atom_energies", "atom_virials")
    model.assert_same(state, replace(whole, **{n: getattr(whole, n) / 4 for n in names}))


def test_fix_adapt_scales_members_and_single_pairs(lmp):
    members = """compute pair all pair halo
        thermo_style custom c_pair[2] c_pair[3]
        run 0 post no
        print "found $(c_pair[2]:%.15g) $(c_pair[3]:%.15g)" """
    pairs = """compute pairs all pair/local eng force
        compute sum all reduce sum c_pairs[1] c_pairs[2] inputs local
        thermo_style custom c_sum[1] c_sum[2]
        run 0 post no
        print "found $(c_sum[1]:%.15g) $(c_sum[2]:%.15g)" """
    for model, keywords, commands in ((ENSEMBLE, "", members), (SW, "threebody off", pairs)):
        start = model.script(lmp, CPU, keywords=keywords)
        whole, half = (lmp.run(start + fix + commands).values("found") for fix in ("", adapt(0.5)))
        assert whole.all()
        np.testing.assert_allclose(half, whole / 2, rtol=1e-12)


def test_a_new_pair_style_starts_unscaled(lmp):
    script = SW.script(lmp, CPU) + adapt(0.5) + "run 0 post no\nunfix scale\n" + SW.commands(CPU)
    SW.assert_same(lmp.run(script + measure()).state(), SW.expected(lmp))
