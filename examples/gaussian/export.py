"""Exports a Gaussian pair model whose kernel is a custom operator that adds into the neighbour."""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import pair_halo.torch as halo

HERE = Path(__file__).resolve().parent
CUTOFF = 5.0

# The neighbour may be a halo row, whose share must go to its owner.
DECLARATIONS = [halo.Declaration("gaussian::energy", scatter_outputs=[0])]


class Gaussian(torch.nn.Module):
    def __init__(self, epsilon: float = 1.0, sigma: float = 2.0) -> None:
        super().__init__()
        self.epsilon, self.sigma = epsilon, sigma

    def forward(self, species: Tensor, edges: Tensor, vectors: Tensor, owned: Tensor) -> Tensor:
        return torch.ops.gaussian.energy(species, edges[1], vectors, self.epsilon, self.sigma)


def build_library(folder: Path, with_gpu: bool) -> Path:
    root = Path(torch.__file__).parent
    library = folder / "libgaussian.so"
    compiler = os.environ.get("CXX", "c++")
    command: list[str | Path]
    command = [compiler, "-std=c++20", "-O1", "-shared", "-fPIC", HERE / "gaussian.cpp"]
    command += ["-isystem", root / "include", "-L", root / "lib", "-ltorch_cpu", "-o", library]
    if with_gpu:
        kernel = folder / "libkernel.a"
        nvcc = ["nvcc", "-arch=native", "-Xcompiler=-fPIC", "--lib"]
        subprocess.run([*nvcc, HERE / "gaussian.cu", "-o", kernel], check=True)
        toolkit = Path(shutil.which("nvcc") or "").resolve().parent.parent
        command += ["-DUSE_CUDA", kernel, "-L", toolkit / "lib64", "-L", toolkit / "lib"]
        command += ["-lcudart_static", "-ltorch_cuda", f"-Wl,-rpath,{root / 'lib'}"]
    subprocess.run(command, check=True)
    return library


def load_operator(library: Path) -> None:
    """Tracing needs the result's shape and the gradient. LAMMPS needs neither."""
    torch.ops.load_library(library)

    @torch.library.register_fake("gaussian::energy")
    def _(species: Tensor, receivers: Tensor, vectors: Tensor, *_: float) -> Tensor:
        return vectors.new_empty(species.shape[0])

    def keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, receivers, vectors, ctx.epsilon, ctx.sigma = inputs
        ctx.save_for_backward(receivers, vectors)

    def backward(ctx: Any, by_energy: Tensor) -> tuple[Tensor | None, ...]:
        receivers, vectors = ctx.saved_tensors
        terms = ctx.epsilon * torch.exp(-vectors.square().sum(1) / ctx.sigma**2)
        slopes = -2 / ctx.sigma**2 * terms * by_energy[receivers]
        return None, None, slopes[:, None] * vectors, None, None

    torch.library.register_autograd("gaussian::energy", backward, setup_context=keep)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, metavar="OUT.pt2")
    parser.add_argument("--undeclared", action="store_true", help="see validation fail")
    arguments = parser.parse_args()
    with_gpu = torch.cuda.is_available() and shutil.which("nvcc") is not None
    with tempfile.TemporaryDirectory() as folder:
        library = build_library(Path(folder), with_gpu)
        load_operator(library)
        try:
            report = halo.export(
                Gaussian(),
                arguments.output,
                cutoff=CUTOFF,
                elements=["Si"],
                declarations=[] if arguments.undeclared else DECLARATIONS,
                libraries=[library],
                devices=["cpu", "cuda"] if with_gpu else ["cpu"],
            )
        except halo.ValidationError as error:
            raise SystemExit(error) from None
    print(report)


if __name__ == "__main__":
    main()
