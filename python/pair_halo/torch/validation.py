"""Compares a model on virtual ranks with one rank, and its forces with its energy."""

import copy
import dataclasses
import itertools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pair_halo.errors import HaloError
from pair_halo.report import Check as Check
from pair_halo.report import Report as Report
from pair_halo.report import ValidationError as ValidationError
from pair_halo.torch.archive import DTYPES, is_shadowed, load_programs, read_manifest
from pair_halo.torch.declarations import Declaration, declare
from pair_halo.torch.diagnosis import diagnose, difference
from pair_halo.torch.graph import Graph, Results, build_graph, differentiate
from pair_halo.torch.new_process import call_in_new_process
from pair_halo.torch.ranks import Program, RanksDiverge, decompose, run_together, whole

TOLERANCE = {torch.float32: 2e-4, torch.float64: 1e-9}
_SLOPE_TOLERANCE = {torch.float32: 3e-2, torch.float64: 1e-4}

_GRADIENT_ADVICE = (
    "the energies agree, but not the forces. Likely fix: a hand-written backward pass "
    "(torch.autograd.Function) needs its halo operations outside it; or a halo row, which has no "
    "edges of its own, gives a gradient that is not finite, as sqrt(0) does"
)
_SLOPE_ADVICE = (
    "the forces are not the gradient of the energy. Likely fix: correct a custom operator's "
    "backward pass, or remove a detach() between the edge vectors and the energy"
)


def trial_graphs(cutoff: float, elements: int, structures: Sequence[Graph] = ()) -> list[Graph]:
    """The user's structures; or else a rattled lattice, and a cell smaller than the cutoff."""
    if any(len(graph.species) < 2 or len(graph.vectors) < 2 for graph in structures):
        raise HaloError("a structure for validation needs at least two atoms and two edges")
    if structures:
        return list(structures)
    random = np.random.default_rng(0)
    graphs = []
    for counts in ((4, 3, max(2, -(-elements // 12))), (2, 1, 1)):
        sites = np.array(list(itertools.product(*map(range, counts))))
        positions = 0.48 * cutoff * (sites + random.uniform(-0.1, 0.1, sites.shape))
        species = random.permutation(len(sites)) % elements
        graphs.append(build_graph(species, positions, cutoff, np.diag(counts) * 0.48 * cutoff))
    return graphs


def _value_error(found: Results, expected: Results) -> float:
    errors = [difference(found.outputs[name], x) for name, x in expected.outputs.items()]
    return max([difference(found.energies, expected.energies), *errors])


def result_error(found: Results, expected: Results) -> float:
    return max(_value_error(found, expected), difference(found.gradient, expected.gradient))


def _check_slope(program: Program, graph: Graph, cutoff: float, label: str) -> Check:
    """Moves the edges along their gradient, and along a random direction that it might miss."""
    inputs = graph.inputs()
    gradient = program(inputs).gradient
    scale = gradient.abs().max().clamp(min=1e-30)
    noise = torch.rand(gradient.shape, generator=torch.Generator().manual_seed(0)) - 0.5
    direction = gradient / scale + noise.to(gradient)
    direction[graph.vectors.norm(dim=1) > 0.99 * cutoff] = 0  # no edge may leave the cutoff
    terms = (gradient * direction).double()
    errors = []
    for step in (2e-3 * cutoff, 2e-4 * cutoff, 1e-5 * cutoff, 1e-6 * cutoff):
        ahead, behind = (
            program(inputs._replace(vectors=graph.vectors + move * direction)).energies.double()
            for move in (step, -step)
        )
        slope = (ahead - behind).sum() / (2 * step)
        error = (slope - terms.sum()).abs() / terms.abs().sum().clamp(min=1e-30)
        errors.append(float(error.nan_to_num(nan=torch.inf)))
    tolerance = _SLOPE_TOLERANCE[gradient.dtype]
    return Check(f"{label}: forces against energy", min(errors), tolerance, _SLOPE_ADVICE)


def _check_ranks(
    program: Program, graph: Graph, ranks: int, cutoff: float, label: str, compiled: bool
) -> Check:
    atoms = len(graph.species)
    busy = min(ranks, 3, atoms)
    name = f"{label}: {atoms} atoms on {ranks} rank{'s' * (ranks > 1)}"
    name += f", {ranks - busy} empty" * (busy < ranks)
    tolerance = TOLERANCE[graph.vectors.dtype]
    expected = program(graph.inputs())
    if not (expected.energies.isfinite().all() and expected.gradient.isfinite().all()):
        advice = "the model is not finite on this structure, even on one rank: give it your own"
        return Check(name, torch.inf, tolerance, advice)
    rank_of_atom = torch.arange(atoms, device=graph.species.device) * busy // atoms
    domains = decompose(graph, rank_of_atom, ranks, cutoff)
    try:
        found = run_together(program, domains)[0]
    except RanksDiverge as error:
        return Check(name, torch.inf, tolerance, str(error))
    advice = _GRADIENT_ADVICE
    if _value_error(found, expected) > tolerance:
        advice = diagnose(program, whole(graph), domains, tolerance, compiled)
    return Check(name, result_error(found, expected), tolerance, advice)


def check_program(
    program: Program, graphs: Sequence[Graph], cutoff: float, label: str, compiled: bool = False
) -> list[Check]:
    cases = [(graphs[0], 1), (graphs[0], 4), *((graph, 2) for graph in graphs[1:] or graphs)]
    checks = [_check_ranks(program, g, ranks, cutoff, label, compiled) for g, ranks in cases]
    if all(check.passed for check in checks):
        checks.append(_check_slope(program, graphs[0], cutoff, label))
    return checks


def own_precision(model: torch.nn.Module) -> str:
    """A float32 model may keep some tensors, such as energy offsets, in float64."""
    tensors = itertools.chain(model.parameters(), model.buffers())
    return "mixed" if any(x.dtype == torch.float32 for x in tensors) else "double"


def frozen_copy(model: torch.nn.Module, device: str, precision: str) -> torch.nn.Module:
    frozen = copy.deepcopy(model).to(device).eval()
    if precision != own_precision(model):
        frozen = frozen.to(DTYPES[precision])
    for parameter in frozen.parameters():
        parameter.detach_()
    return frozen


def eager_program(model: torch.nn.Module, declarations: Sequence[Declaration]) -> Program:
    declared = declare(model, declarations)

    def program(inputs: Any) -> Results:
        with torch.jit.optimized_execution(False):
            return differentiate(declared, inputs)

    return program


def validate(
    model: torch.nn.Module,
    *,
    cutoff: float,
    elements: Sequence[str],
    declarations: Sequence[Declaration] = (),
    structures: Sequence[Graph] = (),
    device: str = "cpu",
) -> Report:
    """Runs a model on virtual ranks, and reports how it differs from one rank and why."""
    precision = own_precision(model)
    program = eager_program(frozen_copy(model, device, precision), declarations)
    graphs = trial_graphs(cutoff, len(elements), structures)
    graphs = [graph.to(device, DTYPES[precision]) for graph in graphs]
    return Report(check_program(program, graphs, cutoff, f"eager, {device}"))


@dataclasses.dataclass(frozen=True)
class FileTrial:
    """What the programs in a file gave, each by its device and precision."""

    results: dict[tuple[str, str], list[Results]]  #: for each graph
    checks: dict[tuple[str, str], list[Check]]
    skipped: list[str]


def _try_file_here(path: str, graphs: Sequence[Graph]) -> FileTrial:
    manifest = read_manifest(path)
    programs, skipped = load_programs(path, manifest)
    trial = FileTrial({}, {}, skipped)
    compiled = manifest["kind"] == "aotinductor"
    for (device, precision), program in programs.items():
        moved = [graph.to(device, DTYPES[precision]) for graph in graphs]
        trial.results[device, precision] = [program(graph.inputs()) for graph in moved]
        trial.checks[device, precision] = check_program(
            program, moved, manifest["cutoff"], f"{device}, {precision}", compiled
        )
    return trial


def try_file(path: str | os.PathLike[str], graphs: Sequence[Graph]) -> FileTrial:
    """Runs the file's own libraries, as LAMMPS will, whatever this process has loaded."""
    if is_shadowed(read_manifest(path)):
        return call_in_new_process(_try_file_here, os.fspath(path), graphs)
    return _try_file_here(os.fspath(path), graphs)


def validate_file(path: str | os.PathLike[str], structures: Sequence[Graph] = ()) -> Report:
    """Does the same for each program in an exported file. This runs the code that it holds."""
    manifest = read_manifest(path)
    trial = try_file(path, trial_graphs(manifest["cutoff"], len(manifest["elements"]), structures))
    return Report(list(itertools.chain(*trial.checks.values())), trial.skipped)
