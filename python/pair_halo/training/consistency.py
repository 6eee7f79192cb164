"""Finds labels in the wrong unit, or of the wrong sign, before the training proper.

Forces alone decide how the energy and the stress differ between like frames. So a rough network is
fitted to the forces, and its differences are compared with those of the labels.
"""

import copy

import numpy as np

from pair_halo.errors import HaloError
from pair_halo.training.examples import Examples, Results, rms
from pair_halo.training.fitting import Fit
from pair_halo.training.model.network import Network

_STEPS, _RATE = 250, 0.01
_FRAMES = 200
_USUAL_FORCES = 0.06, 8.0  # eV/A, for the median frame; a solid at room temperature has 0.2 to 1
_ROUGH_FIT = 0.6  # of the forces' RMS; a worse network shows nothing
_GROSS, _CLEAR = 5.0, 1.45  # factors
_FEWEST_VOTES, _MAJORITY = 10, 0.85
_ESCAPE = "If the labels are right, give --trust-units"
_ADVICE = {
    "energy": "Give --energy-unit or --force-unit, and check that the energies are totals with one "
    "zero and that the forces are no gradients",
    "stress": "Give --stress-unit, --virial-unit or --no-stress; stress is positive in tension",
}


def _factor(labelled: np.ndarray, predicted: np.ndarray) -> float | None:
    """How many times too large the labelled differences are, if they plainly are wrong."""
    is_known = np.isfinite(labelled) & (predicted != 0)
    labelled, predicted = labelled[is_known], predicted[is_known]
    if len(labelled) < _FEWEST_VOTES // 2:
        return None
    is_large = abs(predicted) >= np.median(abs(predicted))
    ratios = labelled[is_large] / predicted[is_large]
    size = np.quantile(abs(labelled), 0.75) / np.quantile(abs(predicted), 0.75)
    if not 1 / _GROSS < size < _GROSS:
        return float(np.copysign(size, np.median(ratios)))
    votes = max((ratios > _CLEAR).mean(), (ratios < 1 / _CLEAR).mean())
    return float(np.median(ratios)) if len(ratios) >= _FEWEST_VOTES and votes > _MAJORITY else None


def _differences(examples: Examples, chosen: np.ndarray, results: Results) -> list[np.ndarray]:
    """Of the energy and of the stress, between each frame and the next."""
    shares = examples.compositions[chosen] / examples.sizes[chosen, None]
    energy, is_known = results.energy, np.isfinite(examples.frames.energy[chosen])
    is_alike = ~np.diff(shares, axis=0).any(axis=1)
    if is_alike.sum() < _FEWEST_VOTES // 2:
        is_alike[:] = is_known.sum() >= shares.shape[1] + _FEWEST_VOTES
        energy = (
            energy - shares @ np.linalg.lstsq(shares[is_known], energy[is_known], rcond=1e-9)[0]
        )
    return [np.diff(energy)[is_alike], np.diff(results.stress, axis=0)[is_alike].ravel()]


def require_consistent_labels(examples: Examples, network: Network) -> None:
    chosen = examples.training[:: -(-len(examples.training) // _FRAMES)]
    heat = np.array([rms(examples.frames.forces_of(frame)) for frame in chosen])
    if not (heat > 0).any():
        return
    low, high = _USUAL_FORCES
    cool, hot = np.quantile(heat[heat > 0], [0.25, 0.9])
    if hot < low or cool > high:
        guess = "hartree" if hot < low else "kcal/mol or kJ/mol"
        raise HaloError(
            f"the forces have an RMS of {rms(heat):.3g} eV/Å, which suggests {guess}. "
            f"Give --energy-unit, and --force-unit if it is not per angstrom. {_ESCAPE}"
        )
    probe = Fit(examples, copy.deepcopy(network), _STEPS, _RATE, [0])
    for _ in range(_STEPS):
        probe.advance(forces_only=True)
    volumes = np.nan_to_num(examples.volumes[chosen] / examples.sizes[chosen]).round(1)
    chosen = chosen[np.lexsort((heat, volumes, *examples.compositions[chosen].T))]
    labels, found = examples.labels(chosen), probe.predict(chosen)
    if not rms(found.forces - labels.forces) < _ROUGH_FIT * rms(labels.forces):
        return
    differences = (_differences(examples, chosen, results) for results in (labels, found))
    for (quantity, advice), *both in zip(_ADVICE.items(), *differences, strict=True):
        if (factor := _factor(*both)) is not None:
            raise HaloError(
                f"the {quantity} varies about {factor:.2g} times as much between frames as the "
                f"forces imply. {advice}. {_ESCAPE}"
            )
