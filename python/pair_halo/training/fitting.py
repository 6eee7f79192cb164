"""The steps that lower the loss of one network."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pair_halo.errors import HaloError
from pair_halo.training import soap
from pair_halo.training.examples import Examples, Results, rms
from pair_halo.training.loss import NO_SQUEEZE, Targets
from pair_halo.training.model.coulomb import Sites
from pair_halo.training.model.graphs import Array, Graph
from pair_halo.training.model.network import Network
from pair_halo.training.outliers import element_energies
from pair_halo.training.replay import Replay, on_device

_STEP_ATOMS = 192
_GPU_BATCHES = 8  # a GPU takes this many batches in one step, in about the time of one
_EVALUATION_ATOMS = 1024
_WARM_UP = 0.03  # of all steps
_FIRST_SHARE = 0.05  # of the weights of energy and stress; see `Fit.advance`
_NOTHING_LEARNT = 0.9  # of the forces' RMS
_IGNORED = 5  # tolerances of an energy
_SQUEEZE_EVERY = 4  # batches
_WORSE, _WIDER, _STRIKES = 1.01, 1.03, 2  # see `Fit.watch`
_COOL_DOWN = 0.2  # of the planned steps


class DivergenceError(HaloError):
    pass


class _Rate(NamedTuple):
    factors: Array


def _batches_of_a_step(device: torch.device) -> int:
    return 1 if device.type == "cpu" else _GPU_BATCHES


def step_atoms(device: torch.device) -> int:
    return _STEP_ATOMS * _batches_of_a_step(device)


def default_steps(examples: Examples, device: torch.device) -> int:
    """More frames get more steps, but fewer passes."""
    return 100 * round(10 * math.sqrt(len(examples.batches(examples.training, step_atoms(device)))))


@dataclass
class _Course:
    planned: int  # steps
    turn: int = 0  # the step at which overfitting was found, if it was
    strikes: int = 0
    unseen: float = math.inf  # the least force error of validation
    seen: float = 0.0  # that of training, then

    @property
    def steps(self) -> int:
        return self.turn + math.ceil(_COOL_DOWN * self.planned) if self.turn else self.planned

    def progress(self, step: int) -> float:
        start = self.turn / self.planned
        return start + (1 - start) * (step - self.turn) / (self.steps - self.turn)


class Fit:
    """One member's training. A step depends only on `seed`, its number and `state()`."""

    def __init__(
        self, examples: Examples, network: Network, steps: int, rate: float, seed: Sequence[int]
    ) -> None:
        self.examples, self.network, self.offsets = examples, network, network.member.offsets
        self._course, self.step = _Course(steps), 0
        self._best = [stack.detach().clone() for stack in network.stacks]
        self._rate, self._seed = rate, seed
        self._optimiser = soap.Soap(network.stacks, network.decays)
        self._batches = self._all_batches()
        self._replay: Replay | None = None
        self._unchecked: list[tuple[np.ndarray, Tensor]] = []  # the last steps' frames and norms

    @property
    def steps(self) -> int:
        return self._course.steps

    def _all_batches(self) -> Iterator[np.ndarray]:
        rng, atoms = np.random.default_rng([*self._seed, 1]), step_atoms(self.network.device)
        while True:
            yield from self.examples.batches(rng.permutation(self.examples.training), atoms)

    def _tensors(self) -> list[Tensor]:
        own = (tensor for state in self._optimiser.state for tensor in state.values())
        return [*(stack.detach() for stack in self.network.stacks), *self._best, *own]

    def state(self) -> dict[str, Any]:
        self._require_finite()
        state = {"step": self.step, "course": asdict(self._course)}
        return state | {"offsets": self.offsets.tolist(), "tensors": self._tensors()}

    def restore(self, state: dict[str, Any]) -> None:
        self.step, self.offsets = state["step"], np.array(state["offsets"])
        self._course = _Course(**state["course"])
        for tensor, saved in zip(self._tensors(), state["tensors"], strict=True):
            tensor.copy_(saved)
        for _ in range(self.step):
            next(self._batches)

    @torch.no_grad()
    def predict(self, chosen: np.ndarray) -> Results:
        self._require_finite()
        examples, parts = self.examples, []
        for batch in examples.batches(chosen, _EVALUATION_ATOMS):
            graph, *sites = on_device(examples.inputs(batch), self.network.device)
            parts.append(self.network(graph, sites, examples.cutoff))
        energy, forces, slopes, _ = (
            torch.cat(part).cpu().double().numpy() for part in zip(*parts, strict=True)
        )
        energy = (energy + examples.compositions[chosen] @ self.offsets) / examples.sizes[chosen]
        return Results(energy, forces, slopes / examples.volumes[chosen, None])

    def errors(self, *samples: np.ndarray) -> list[list[float]]:
        """The RMSE of each of `Results` in each sample. Until the end, the energy's zero drifts,
        so it is set by the first sample."""
        found = [
            [
                ours - label
                for ours, label in zip(self.predict(s), self.examples.labels(s), strict=True)
            ]
            for s in samples
        ]
        known = found[0][0][~np.isnan(found[0][0])]
        drift = known.mean() if known.size and self.step < self.steps else 0
        return [[rms(energy - drift), rms(forces), rms(stress)] for energy, forces, stress in found]

    @torch.no_grad()
    def watch(self, seen: float, unseen: float) -> bool:
        """Takes the force errors of training and validation, and tells whether the run ends early.

        If the second stays above its best while their ratio has grown, the network is memorising.
        It then returns to its best weights, and goes through the rest of the schedule quickly.
        """
        course, pairs = self._course, zip(self._best, self.network.stacks, strict=True)
        if course.turn or self.step > (1 - _COOL_DOWN) * course.planned:
            return False
        if unseen < course.unseen:
            course.unseen, course.seen = unseen, seen
            for best, stack in pairs:
                best.copy_(stack)
        is_wider = unseen * course.seen > _WIDER * course.unseen * seen
        course.strikes = course.strikes + 1 if unseen > _WORSE * course.unseen and is_wider else 0
        if course.strikes == _STRIKES:
            course.turn = self.step
            for best, stack in pairs:
                stack.copy_(best)
        return bool(course.turn)

    def fit_offsets(self) -> None:
        """The least change that best fits the training energies. One composition allows many.

        An outlier, which the loss lets the network ignore, must not shift the others' energies.
        """
        examples = self.examples
        chosen = examples.training[np.isfinite(examples.frames.energy[examples.training])]
        if not len(chosen):
            raise HaloError("too few frames have an energy: none is left for training")
        shares = examples.compositions[chosen] / examples.sizes[chosen, None]
        missing = examples.labels(chosen).energy - self.predict(chosen).energy
        if not np.isfinite(missing).all():
            raise DivergenceError("the energies stopped being finite; lower --learning-rate")
        self.offsets = self.offsets + element_energies(shares, missing)

    def ignored(self) -> dict[int, str]:
        """The training frames whose energies the loss has let go, each with its error."""
        chosen = self.examples.training
        errors = abs(self.predict(chosen).energy - self.examples.labels(chosen).energy)
        far = np.flatnonzero(errors > _IGNORED * self.examples.tolerances[chosen])
        return {chosen[k]: f"off by {errors[k]:.3g} eV/atom" for k in far}

    def require_learning(self) -> None:
        """One violent frame can make up both RMS values, so the frames also vote."""
        sample = np.intersect1d(self.examples.frames.sample(), self.examples.training)
        labels, ends = self.examples.labels(sample).forces, self.examples.sizes[sample].cumsum()
        errors = self.predict(sample).forces - labels
        frames = zip(np.split(errors, ends[:-1]), np.split(labels, ends[:-1]), strict=True)
        shares = [rms(own) / rms(forces) for own, forces in frames if rms(forces) > 0]
        error, size = rms(errors), rms(labels)
        if error > _NOTHING_LEARNT * size > 0 and np.median(shares) > _NOTHING_LEARNT:
            raise DivergenceError(
                f"the network learnt nothing: its forces are off by {error:.3g} eV/Å, and the "
                f"labels' RMS is {size:.3g}. Check that the forces belong to the positions and the "
                "cell, lower --learning-rate, or give more --steps"
            )

    def _require_finite(self) -> None:
        """Not after each step, since it waits for the GPU."""
        if not self._unchecked:
            return
        batches, norms = zip(*self._unchecked, strict=True)
        self._unchecked.clear()
        for k in np.flatnonzero(~np.isfinite(torch.stack(norms).cpu().numpy())):
            names = [self.examples.frames.names[frame] for frame in batches[k]]
            listed = "; ".join(names if len(names) < 5 else [*names[:3], "..."])
            raise DivergenceError(
                f"the loss stopped being finite at step {self.step - len(batches) + k}; lower "
                f"--learning-rate, or look for absurd labels in that step's frames ({listed})"
            )

    def _descend(self, rate: _Rate, targets: Targets, graph: Graph, *sites: Sites) -> Tensor:
        """Returns the gradient's norm."""
        stacks = self.network.stacks
        found = self.network(graph, sites, self.examples.cutoff)
        gradients = torch.autograd.grad(targets.loss(found, self.examples.has_stress), stacks)
        flat = torch.cat([part.flatten() for part in gradients])
        norm: Tensor = flat.norm()
        clipped = (flat / norm.clamp(min=1)).split([stack.numel() for stack in stacks])
        self._optimiser.step(clipped, rate.factors)
        return norm

    def advance(self, forces_only: bool = False) -> None:
        examples, chosen = self.examples, next(self._batches)
        progress = self._course.progress(self.step)
        every = max(1, _SQUEEZE_EVERY // _batches_of_a_step(self.network.device))
        further, squeeze, atoms = [], NO_SQUEEZE, 0
        if examples.squeezed and self.step % every == 0 and not forces_only:
            rows, squeeze = examples.squeezed[self.step // every % len(examples.squeezed)]
            further, atoms = [rows], len(rows.species)
        # While the steps are long, the noise of energies and stresses would drown the forces.
        share = 0 if forces_only else _FIRST_SHARE ** (1 - progress)
        rigour = math.sqrt(share) * (progress > _WARM_UP)  # at first, any energy may be far off
        targets = Targets.of(examples, chosen, self.offsets, share, rigour, squeeze, atoms, every)
        rate = self._rate * min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
        factors = _Rate(np.array(soap.step_factors(self.step, rate), np.float32))
        self._replay = self._replay or Replay(self._descend, self.network.device)
        norm = self._replay(factors, targets, *examples.inputs(chosen, *further))
        self._unchecked.append((chosen, norm))
        self.step += 1
        if soap.is_refresh_due(self.step) or self.step == self.steps:
            self._require_finite()
            self._optimiser.refresh()
        if self.step == self.steps:
            self._replay = None  # frees the GPU's memory for the next member
