"""The Gaussian pair model as a Warp kernel. Importing this registers its two Torch operators."""

from typing import Any

import torch
import warp as wp
from torch import Tensor

import pair_halo.torch as halo

CUTOFF = 5.0

# The neighbour may be a halo row, whose share must go to its owner.
DECLARATIONS = [halo.Declaration("gaussian_warp::energy", scatter_outputs=[0])]

wp.config.log_level = wp.LOG_WARNING
wp.init()


@wp.kernel
def add_energies(
    receivers: wp.array[wp.int64],
    vectors: wp.array[wp.vec3d],
    epsilon: wp.float64,
    sigma: wp.float64,
    energies: wp.array[wp.float64],
) -> None:
    edge = wp.tid()
    term = epsilon * wp.exp(-wp.length_sq(vectors[edge]) / (sigma * sigma))
    wp.atomic_add(energies, receivers[edge], term)


def _array(x: Tensor) -> Any:
    dtype = wp.vec3d if x.dim() == 2 else None
    return wp.from_torch(x.detach().contiguous(), dtype, requires_grad=False)


def _launch(receivers: Tensor, vectors: Tensor, *scalars: float, **arrays: Any) -> None:
    inputs = [_array(receivers), _array(vectors), *scalars]
    # Torch's current stream is LAMMPS's.
    stream = wp.stream_from_torch(vectors.device) if vectors.is_cuda else None
    device = wp.device_from_torch(vectors.device)
    wp.launch(add_energies, len(vectors), inputs, device=device, stream=stream, **arrays)


@torch.library.custom_op("gaussian_warp::energy", mutates_args=())
def energy(
    species: Tensor, receivers: Tensor, vectors: Tensor, epsilon: float, sigma: float
) -> Tensor:
    energies = vectors.new_zeros(species.shape[0])
    _launch(receivers, vectors, epsilon, sigma, outputs=[_array(energies)])
    return energies


@torch.library.custom_op("gaussian_warp::gradient", mutates_args=())
def gradient(
    by_energy: Tensor, receivers: Tensor, vectors: Tensor, epsilon: float, sigma: float
) -> Tensor:
    """Runs the adjoint that Warp derives from the kernel."""
    by_vectors = vectors.new_zeros(vectors.shape)
    _launch(
        receivers,
        vectors,
        epsilon,
        sigma,
        outputs=[_array(torch.empty_like(by_energy))],
        adj_inputs=[None, _array(by_vectors), 0.0, 0.0],
        adj_outputs=[_array(by_energy)],
        adjoint=True,
    )
    return by_vectors


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, receivers, vectors, *ctx.scalars = inputs
    ctx.save_for_backward(receivers, vectors)


def _backward(ctx: Any, by_energy: Tensor) -> tuple[Tensor | None, ...]:
    return None, None, gradient(by_energy, *ctx.saved_tensors, *ctx.scalars), None, None


energy.register_fake(lambda species, _, vectors, *scalars: vectors.new_empty(species.shape[0]))
gradient.register_fake(lambda by_energy, _, vectors, *scalars: vectors.new_empty(vectors.shape))
energy.register_autograd(_backward, setup_context=_keep)


class Gaussian(torch.nn.Module):
    def __init__(self, epsilon: float = 1.0, sigma: float = 2.0) -> None:
        super().__init__()
        self.epsilon, self.sigma = epsilon, sigma

    def forward(self, species: Tensor, edges: Tensor, vectors: Tensor, owned: Tensor) -> Tensor:
        return torch.ops.gaussian_warp.energy(species, edges[1], vectors, self.epsilon, self.sigma)
