"""One seeded model of every kind that hippynn users run."""

import warnings
import zlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import repulsions
import torch
from hippynn.graphs import physics, targets
from hippynn.layers import hiplayers
from hippynn.layers import physics as screenings
from seeded import CUTOFF, Builder, with_float64_constants
from structures import structures

from pair_halo.export import Options, export

RADIUS = 5.25  # of Coulomb terms


@dataclass
class Case:
    members: list  # functions that each build a `Model`
    species: tuple = (8, 1)
    options: dict = field(default_factory=dict)
    tolerance: float = 1e-8


def head_only(kind, species=(8, 1), **settings):
    builder = Builder(species, settings.get("dist_hard_max", CUTOFF))
    head = builder.head(kind, **settings)
    return builder.model(head, hierarchicality=head.atom_hier)


def single(kind="HipnnQuad", species=(8, 1), options=None, **settings):
    return Case([partial(head_only, kind, species, **settings)], species, options or {})


def hop(**settings):
    builder = Builder()
    network = with_float64_constants(builder.network("HipHopnn", **settings))
    return builder.model(targets.HEnergyNode("head", network))


def first_is_interacting():
    builder = Builder()
    head = targets.HEnergyNode("head", builder.network(), first_is_interacting=True)
    return builder.model(head, hierarchicality=head.atom_hier)


def large_offsets():
    builder = Builder()
    head = builder.head()
    head.torch_module.layers[0].weight.data = torch.tensor([[-2041.3, -13.6]])
    return builder.model(head)


def atomization(kind, **settings):
    builder = Builder()
    network = builder.network(kind, **settings)
    if kind == "HipHopnn":
        with_float64_constants(network)
    return builder.model(targets.AtomizationEnergyNode("head", network))


def charged(screening, second_network=None, width=12, **charge_settings):
    builder = Builder(reach=RADIUS)
    network = builder.network("HipnnVec", n_features=width)
    head = targets.HEnergyNode("head", network)
    if second_network:
        network = builder.network("Hipnn", name="charge network", **second_network)
    charges = builder.charges(network, **charge_settings)
    coulomb = builder.coulomb(charges, screening(), RADIUS)
    if second_network:  # as ALF does
        total, energies = head + coulomb, head.atom_energies + coulomb.atom_energies
    else:
        total = physics.CombineEnergyNode("total", (head, coulomb))
        energies = total.atom_energies
    return builder.model(total, energies=energies, charge=charges.atom_charges)


def wolf(alpha):
    return screenings.WolfScreening(torch.tensor(alpha, dtype=torch.float64))


def damped_wolf():
    members = [wolf(0.05), screenings.LocalDampingCosine(CUTOFF)]
    return screenings.CombineScreenings(members)


def output_charges():
    builder = Builder()
    network = builder.network("Hipnn")
    charges = targets.HChargeNode("charges", network, db_name="charges")
    model = builder.model(targets.HEnergyNode("head", network), charge=charges.atom_charges)
    model.further_targets.append(charges.atom_charges)
    return model


def weighted_sum():
    builder = Builder()
    first = builder.head("Hipnn", n_interaction_layers=1)
    second = builder.head("HipnnVec", name="short", dist_hard_max=3.0, n_features=5)
    return builder.model(0.25 * first - second / 2)


def repelled(module):
    builder = Builder(species=(1, 2))
    head, repulsion = builder.head(), repulsions.PairEnergyNode(builder, module())
    return builder.model(head + repulsion, energies=head.atom_energies + repulsion.atom_energies)


def true_gaussians(*arguments):
    """hippynn after 0.1.3 has this formula in a class of the same name."""
    module = hiplayers.GaussianSensitivityModule(*arguments)
    module.sigma.data.fill_(0.5)
    module.is_true_gaussian = True
    return module


def _gaussian_forward(self, r, released=hiplayers.GaussianSensitivityModule.forward):
    if not hasattr(self, "is_true_gaussian"):
        return released(self, r)
    return torch.exp(-0.5 * ((r[:, None] - self.mu) / self.sigma) ** 2) * self.cutoff(r)[:, None]


hiplayers.GaussianSensitivityModule.forward = _gaussian_forward

ACTIVATIONS = {
    "softplus-sharp": partial(torch.nn.Softplus, beta=2.5, threshold=1.5),
    "relu": torch.nn.ReLU,
    "leaky-relu": partial(torch.nn.LeakyReLU, 0.2),
    "prelu": torch.nn.PReLU,
    "elu": partial(torch.nn.ELU, 0.7),
    "celu": partial(torch.nn.CELU, 0.5),  # its derivative holds 1 / alpha in float32
    "silu": torch.nn.SiLU,
    "gelu": torch.nn.GELU,
    "gelu-tanh": partial(torch.nn.GELU, "tanh"),
    "tanh": torch.nn.Tanh,
    "sigmoid": torch.nn.Sigmoid,
    "mish": torch.nn.Mish,
    "identity": torch.nn.Identity,
}
SCREENINGS = {
    "wolf": partial(wolf, 0.25),
    "ewald": partial(screenings.EwaldRealSpaceScreening, 0.3),
    "cosine": partial(screenings.LocalDampingCosine, 3.0),
    "q": partial(screenings.QScreening, 4),
}
REPULSIONS = {
    "exponential": repulsions.RepulsivePotential,
    "by-species": repulsions.RepulsivePotentialBySpecies,
    "polynomial": repulsions.RepulsivePotentialPolynomialBySpecies,
}
SECOND_NETWORK = {"n_features": 7, "n_interaction_layers": 3, "dist_hard_max": 3.25}
BOTTLENECK = partial(hiplayers.SensitivityBottleneck, n_dist_bare=9)
BEADS = {"beads": ["W", "MeOH"]}

# One of each kind. These meet every structure, rank count and precision.
KINDS = {
    "plain": single("Hipnn"),
    "vec": single("HipnnVec"),
    "quad": single("HipnnQuad", n_features=32, n_sensitivities=20, n_atom_layers=3),
    "hop": Case([partial(head_only, "HipHopnn")], tolerance=1e-6),  # float32 constants
    "ensemble": Case([partial(head_only, "HipnnQuad")] * 3),
    "alf-charges": Case([partial(charged, damped_wolf, SECOND_NETWORK)]),
}

VARIANTS = {
    **{f"activation-{name}": single(activation=phi) for name, phi in ACTIVATIONS.items()},
    "linear": single(sensitivity_type="linear", options={"linear_sensitivity": "inverse"}),
    "gaussian": single(sensitivity_type=true_gaussians, options={"linear_sensitivity": "gaussian"}),
    "bottleneck": single(sensitivity_type=BOTTLENECK),
    "no-resnet": single(resnet=False),
    "resnet-width": single(resnet=7),
    "resnet-widths": single("HipnnVec", resnet=[19, 5], n_features=[6, 9]),
    "no-adjust": single(species=(1, 8, 6), n_features=3),
    "one-block": single(n_interaction_layers=1),
    "one-block-plain": single("Hipnn", n_interaction_layers=1, n_features=40),
    "one-block-vec": single("HipnnVec", (8, 1, 6), n_interaction_layers=1, n_features=64),
    "four-blocks": single("HipnnVec", n_interaction_layers=4, n_atom_layers=0),
    "one-feature": single(n_features=1, n_sensitivities=2),
    "odd-widths": single(n_features=[33, 17, 70], n_interaction_layers=3, n_sensitivities=7),
    "wide": single(n_features=128, n_sensitivities=20),
    "wide-plain": single("Hipnn", n_features=131, n_sensitivities=37),
    "one-species": single("Hipnn", species=(14,), n_features=10),
    "seven-species": single(species=(8, 1, 79, 6, 14, 7, 3)),
    "soft-cusp": single(cusp_reg=0.1),
    "first-is-interacting": Case([first_is_interacting]),
    "large-offsets": Case([large_offsets]),
    **{
        f"hop-l{l_max}-n{n_max}{'' if norm else '-bare'}": Case(
            [partial(hop, l_max=l_max, n_max=n_max, group_norm=norm, n_features=5 + 2 * l_max)]
        )
        for l_max in range(4)
        for n_max in range(1, 5)
        for norm in (True, False)
    },
    "hop-one-block": Case(
        [partial(hop, l_max=3, n_max=4, n_interaction_layers=1, n_features=16, group_norm=False)]
    ),
    "hop-one-block-normed": Case([partial(hop, n_interaction_layers=1, n_features=40)]),
    "hop-wide": Case([partial(hop, n_features=72, resnet=False, group_norm_eps=1e-3)]),
    "atomization": Case([partial(atomization, "HipnnQuad", cusp_reg=0.01)]),
    "atomization-hop": Case([partial(atomization, "HipHopnn", resnet=False)]),
    **{f"coulomb-{name}": Case([partial(charged, form)]) for name, form in SCREENINGS.items()},
    "charge-bias": Case([partial(charged, damped_wolf, first_is_interacting=True)]),
    "output-charges": Case([output_charges]),
    "weighted-sum": Case([weighted_sum]),
    **{
        f"repulsion-{name}": Case([partial(repelled, module)], (1, 2), BEADS)
        for name, module in REPULSIONS.items()
    },
    "mixed-ensemble": Case(
        [
            partial(head_only, "Hipnn", n_interaction_layers=3, dist_hard_max=3.0),
            partial(head_only, "HipnnQuad", (1, 6, 8), n_features=3, activation=torch.nn.SiLU),
            partial(hop, l_max=2, n_max=3, n_interaction_layers=1),
        ]
    ),
    "charged-ensemble": Case([partial(charged, SCREENINGS["wolf"])] * 2),
    "wide-charged-ensemble": Case([partial(charged, damped_wolf, SECOND_NETWORK, width=64)] * 2),
}
CASES = KINDS | VARIANTS


def build(name, members=None):
    torch.manual_seed(zlib.crc32(name.encode()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [member() for member in members or CASES[name].members]


class Exported:
    """A case saved by hippynn and exported, with hippynn's results for it."""

    def __init__(self, name, folder: Path, case=None):
        self.case = case or CASES[name]
        self.models = build(name, self.case.members)
        self.folders = [model.save(folder / f"{name}-{k}") for k, model in enumerate(self.models)]
        self.path = folder / f"{name}.hipnn"
        export(self.folders, self.path, Options("eV", **self.case.options))
        self.structures = structures(self.case.species)
        # Further draws of the same structures, for statistics.
        self.samples = self.structures | {
            f"{shape}-{draw}": atoms
            for draw in range(1, 4 if name in KINDS else 1)
            for shape, atoms in structures(self.case.species, draw).items()
        }
        self._results = {}

    def members(self, structure, dtype=torch.float64):
        if (structure, dtype) not in self._results:
            atoms = self.samples[structure]
            self._results[structure, dtype] = [
                model.evaluate(atoms, dtype) for model in self.models
            ]
        return self._results[structure, dtype]

    def expected(self, structure, dtype=torch.float64):
        return mean_of(self.members(structure, dtype))


def mean_of(members):
    shared = [key for key in members[0] if all(key in member for member in members)]
    return {key: np.mean([member[key] for member in members], axis=0) for key in shared}
