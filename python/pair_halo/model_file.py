"""Reads and writes `.hipnn` files, as docs/model-file.md specifies them."""

import json
import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from pair_halo.errors import HaloError

FORMAT = "pair_halo.hipnn"
VERSION = "1"

Json = dict[str, Any]
Tensors = dict[str, np.ndarray]

_CHECKPOINT_SIGNATURES = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


@dataclass
class ModelFile:
    model: Json
    tensors: Tensors
    provenance: dict[str, str]


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def read(path: Path) -> ModelFile:
    if path.is_dir():
        raise HaloError(f"{path} is a folder; convert a training folder with `pair-halo export`")
    with path.open("rb") as stream:
        is_checkpoint = stream.read(4).startswith(_CHECKPOINT_SIGNATURES)
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise HaloError(f"{path} is a safetensors file, but not a .hipnn model")
            if (version := metadata.get("version")) != VERSION:
                raise HaloError(
                    f"{path} has format version {version}, and this pair-halo reads {VERSION}"
                )
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
        provenance = json.loads(metadata.get("provenance", "{}"))
        return ModelFile(json.loads(metadata["model"]), tensors, provenance)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        if is_checkpoint:
            raise HaloError(
                f"{path} is not a .hipnn model; convert a checkpoint with `pair-halo export`"
            ) from error
        raise HaloError(f"{path} is not a .hipnn model, or is damaged: {error}") from error


def write(path: Path, content: ModelFile) -> None:
    """Replaces `path` in one step, so that a failure leaves what was there."""
    metadata = {
        "format": FORMAT,
        "version": VERSION,
        "model": json.dumps(content.model, allow_nan=False),
        "provenance": json.dumps(content.provenance),
    }
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in content.tensors.items()}
    data = safetensors.numpy.save(tensors, metadata)
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise HaloError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if draft.exists():
            draft.unlink()
