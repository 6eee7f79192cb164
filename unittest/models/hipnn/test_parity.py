"""Every kind of model gives hippynn's results in LAMMPS."""

import numpy as np
import pytest
import torch
from comparison import assert_matches, placements, results_of, system_of
from zoo import CASES, KINDS, VARIANTS

from support.backends import on_backends

# Along z the slab leaves ranks empty.
GRIDS = {1: "", 2: "processors 1 1 2", 4: "processors 1 1 4"}


def run(lmp, model, structure, backend, ranks=1, **options):
    system = system_of(model.samples[structure], beads="beads" in model.case.options)
    if structure == "slab":
        options["before"] = GRIDS[ranks]
    return lmp.evaluate(system, model.path, backend, ranks, **options)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize(
    "backend,ranks",
    placements(reference=(1, 4), cpu=(1, 2, 4), cuda=(1, 2, 4), kk=(1, 2, 4), kkhost=(1, 2)),
)
def test_kind(lmp, model, backend, ranks):
    for structure in model.structures:
        state = run(lmp, model, structure, backend, ranks)
        assert_matches(state, model.expected(structure), model.case.tolerance)


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize(
    "backend,ranks", placements(reference=(1,), cpu=(1, 4), cuda=(1, 4), kk=(1,))
)
def test_variant(lmp, model, backend, ranks):
    assert_matches(run(lmp, model, "triclinic", backend, ranks), model.expected("triclinic"))


@pytest.mark.parametrize("name", KINDS)
@on_backends("cpu", "cuda", "kk")
def test_one_rank_exchanges_through_its_own_ghosts(lmp, model, backend):
    state = run(lmp, model, "tiny", backend, keywords="fold no")
    assert_matches(state, model.expected("tiny"), model.case.tolerance)


@pytest.mark.parametrize("name", ["wide", "wide-plain", "hop-wide", "wide-charged-ensemble"])
@pytest.mark.parametrize("backend,ranks", placements(cpu=(1, 2), cuda=(1, 2), kk=(1,)))
def test_in_chunks(lmp, model, name, backend, ranks):
    """A replicated cell repeats hippynn's results, whole and under a tight memory budget."""
    system, copies = system_of(model.structures["triclinic"]).repeated(4, 2, 2), 16
    cell = model.expected("triclinic")
    expected = {
        "energy": copies * cell["energy"],
        "virial": copies * cell["virial"],
        "forces": np.tile(cell["forces"], (copies, 1)),
    }

    def gigabytes_per_rank(keywords):
        state = lmp.evaluate(system, model.path, backend, ranks, keywords=keywords)
        assert_matches(state, expected)
        return 1e-6 * state.kilobytes_per_atom * len(system.symbols) / ranks

    budget = 0.8 * gigabytes_per_rank("")
    if backend.gpu or name in ("wide", "hop-wide"):  # the CPU is near its least for the others
        assert gigabytes_per_rank(f"memory {budget}") <= 1.1 * budget


def rms(errors):
    return np.sqrt(np.mean(np.square(np.concatenate([np.ravel(error) for error in errors]))))


@pytest.mark.parametrize("name", CASES)
@on_backends("cpu", "cuda")
def test_mixed_errs_at_most_twice_as_much_as_hippynn_in_float32(lmp, model, name, backend):
    chosen = list(model.samples) if name in KINDS else ["triclinic"]
    exact = [model.expected(structure) for structure in chosen]
    theirs = [model.expected(structure, torch.float32) for structure in chosen]
    ours = [results_of(run(lmp, model, s, backend, precision="mixed")) for s in chosen]
    # A few virials are too few to compare two random errors: hippynn's own error over three of them
    # differs twofold between processors.
    for quantity in {"energies", "forces", "virial" if name in KINDS else "forces"} & set(exact[0]):
        our_error, their_error = (
            rms(
                result[quantity] - truth[quantity]
                for result, truth in zip(results, exact, strict=True)
            )
            for results in (ours, theirs)
        )
        assert our_error <= 2 * their_error, quantity


@pytest.mark.parametrize("name", ["quad", "alf-charges"])
@pytest.mark.parametrize("backend,ranks", placements(cpu=(4,), cuda=(2,), kk=(1, 2)))
def test_mixed_keeps_its_accuracy_through_the_halo(lmp, model, backend, ranks):
    exact, theirs = (
        model.expected("triclinic", t)["forces"] for t in (torch.float64, torch.float32)
    )
    ours = run(lmp, model, "triclinic", backend, ranks, precision="mixed").forces
    assert rms([ours - exact]) <= 2 * rms([theirs - exact])


@pytest.mark.parametrize("name", ["quad", "wide"])
@pytest.mark.parametrize("backend,ranks", placements(cuda=(1, 2), kk=(1, 2)))
def test_mixed_loses_no_share_that_comes_home_while_the_gpu_works(lmp, model, backend, ranks):
    """In float32 the halo adds the ghosts' gradients while the owned atoms' are being summed."""
    system = system_of(model.structures["triclinic"]).repeated(10, 5, 5)
    exact = np.tile(model.expected("triclinic")["forces"], (250, 1))
    options = {"precision": "mixed", "keywords": "fold no overlap yes"}
    ours = lmp.evaluate(system, model.path, backend, ranks, **options).forces
    np.testing.assert_allclose(ours, exact, rtol=0, atol=2e-5 * np.abs(exact).max())


@pytest.mark.parametrize(
    "name", ["quad", "first-is-interacting", "alf-charges", "output-charges", "charged-ensemble"]
)
@pytest.mark.parametrize("backend,ranks", placements(cpu=(1, 4), cuda=(1, 2), kk=(1,), kkhost=(1,)))
def test_per_atom_outputs(lmp, model, backend, ranks):
    expected = model.expected("triclinic")
    (output,) = {"charge", "hierarchicality"} & set(expected)
    options = {"after": f"compute out all halo/atom {output}", "columns": "c_out"}
    state = run(lmp, model, "triclinic", backend, ranks, **options)
    np.testing.assert_allclose(state.columns[:, 0], expected[output], rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", ["ensemble", "charged-ensemble", "mixed-ensemble"])
@pytest.mark.parametrize("backend,ranks", placements(cpu=(1, 4), cuda=(1, 2), kk=(1,), kkhost=(1,)))
def test_members_and_their_spread(lmp, model, backend, ranks):
    members = model.members("triclinic")
    totals = " ".join(f"$(c_totals[{k + 2}]:%.17g)" for k in range(len(members)))
    after = f"""
        compute totals all pair {"halo/kk" if backend.kokkos else "halo"}
        thermo_style custom step c_totals[1]
        run 0 post no
        print "members {totals}"
        compute spread all halo/atom energy_spread force_spread"""
    state = run(lmp, model, "triclinic", backend, ranks, after=after, columns="c_spread[*]")
    printed = next(line for line in state.log.splitlines() if line.startswith("members "))
    energies, forces = (
        np.array([member[key] for member in members]) for key in ("energies", "forces")
    )
    np.testing.assert_allclose(
        np.array(printed.split()[1:], float), energies.sum(axis=1), atol=1e-8, rtol=0
    )
    spreads = energies.std(axis=0, ddof=1), np.linalg.norm(forces.std(axis=0, ddof=1), axis=1)
    np.testing.assert_allclose(state.columns.T, spreads, rtol=0, atol=1e-8)
