"""A model that overflows stops the run."""

from dataclasses import replace
from pathlib import Path

from suite import Model

from pair_halo import model_file
from support.backends import on_backends
from support.systems import diamond

POTENTIALS = Path(__file__).parents[2] / "potentials"

every_backend = on_backends("reference", "cpu", "cuda", "kk", "kkhost")


def error_of(lmp, backend, file):
    model = Model("overflowing", file, diamond().rattled(0.05), "mixed")
    return lmp.error(model.script(lmp, backend) + "run 0", backend, fresh=True)


@every_backend
def test_hipnn_with_huge_weights(lmp, backend, tmp_path):
    content = model_file.read(POTENTIALS / "Si.hipnn")
    tensors = {
        name: tensor * 1e12 if name.startswith("networks.") and tensor.ndim > 1 else tensor
        for name, tensor in content.tensors.items()
    }
    model_file.write(tmp_path / "huge.hipnn", replace(content, tensors=tensors))
    assert "energy or a force that is not finite" in error_of(lmp, backend, tmp_path / "huge.hipnn")


@every_backend
def test_stillinger_weber_beyond_float32(lmp, backend, tmp_path):
    (tmp_path / "huge.sw").write_text("Si Si Si 1e15 2.0951 1.8 1e15 1.2 1e10 7.05 0.6 4 0 0\n")
    assert "energy or a force that is not finite" in error_of(lmp, backend, tmp_path / "huge.sw")
