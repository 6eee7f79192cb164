"""Members to and from a `.hipnn` file. See docs/reference/model-file.md."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase.data import atomic_numbers

from pair_halo import model_file
from pair_halo.calculator import HaloCalculator
from pair_halo.errors import HaloError
from pair_halo.export import units
from pair_halo.model_file import Json, Tensors, prefixed
from pair_halo.training.model.network import Member
from pair_halo.training.repulsion import POWER, Wall, inside_any_bond

_IN_EV = {"eV": 1.0, "kcal/mol": 1 / 23.060549}  # as the engine converts


def _below(prefix: str, tensors: Tensors) -> Tensors:
    start = f"{prefix}."
    return {n.removeprefix(start): v for n, v in tensors.items() if n.startswith(start)}


def content_of(
    members: Sequence[Member], elements: Sequence[str], wall: Wall, provenance: dict[str, str]
) -> model_file.ModelFile:
    energy = units.energy_unit("eV", None)
    distance = units.distance_unit(None, energy, None)
    repulsion = {"kind": "polynomial", "cutoff": wall.onsets.max().item(), "power": float(POWER)}
    model: Json = {
        "elements": [{"name": name, "number": atomic_numbers[name]} for name in elements],
        "units": {"energy": asdict(energy), "distance": asdict(distance)},
        "cutoff": max(member.cutoff for member in members),
        "members": len(members),
        "networks": [member.description | {"member": k} for k, member in enumerate(members)],
        "energy_heads": [{"network": k, "offset_is_a_term": True} for k in range(len(members))],
        "charge_heads": [],
        "coulombs": [],
        "repulsions": [{"member": k} | repulsion for k in range(len(members))],
    }
    tensors: Tensors = {}
    for k, member in enumerate(members):
        offsets = np.zeros(member.tensors["blocks.0.interaction.weights"].shape[2])
        offsets[member.description["element_inputs"]] = member.offsets
        head = _below("energy", member.tensors) | {"offset": offsets}
        tensors |= prefixed(f"networks.{k}.blocks", _below("blocks", member.tensors))
        tensors |= prefixed(f"energy_heads.{k}", head)
        tensors |= prefixed(f"repulsions.{k}", {"strength": wall.strengths, "shape": wall.onsets})
        if member.coulomb_constant is not None:
            h = len(model["coulombs"])
            tensors |= prefixed(f"charge_heads.{h}", _below("charge", member.tensors))
            model["charge_heads"].append({"network": k})
            term = {"charges": h, "constant": member.coulomb_constant}
            model["coulombs"].append(term | {"radius": None, "screenings": []})
    return model_file.ModelFile(model, tensors, provenance)


def _obstacle(model: Json) -> str | None:
    """What training cannot go on from."""
    networks, members = model["networks"], list(range(model["members"]))
    distance, elements = model["units"]["distance"], model["elements"]
    charged = [head["network"] for head in model["charge_heads"]]
    if any(atomic_numbers.get(element["name"]) != element["number"] for element in elements):
        return "its species are not named as chemical elements"
    if (distance["base"], distance["scale"]) != ("angstrom", 1):
        return "its lengths are not in angstrom"
    if members != [n["member"] for n in networks] or members != [
        head["network"] for head in model["energy_heads"]
    ]:
        return "a member has several networks or energy heads"
    if any(len(set(network["element_inputs"])) < len(elements) for network in networks):
        return "its elements share an input"
    if any(term["radius"] is not None for term in model["coulombs"]):
        return "its Coulomb term is not long-ranged"
    if [term["charges"] for term in model["coulombs"]] != list(range(len(set(charged)))) or len(
        set(charged)
    ) < len(charged):
        return "it has charges beside those of one Coulomb term"
    if any((term["kind"], term["power"]) != ("polynomial", POWER) for term in model["repulsions"]):
        return "its repulsion is not of this command's kind"
    return None


def _member(content: model_file.ModelFile, k: int) -> Member:
    model, unit = content.model, content.model["units"]["energy"]
    description, factor = model["networks"][k], unit["scale"] * _IN_EV[unit["base"]]
    tensors = _below(f"networks.{k}", content.tensors)
    for name in [name for name in tensors if name.endswith("matching")]:
        weights = name.replace("matching", "weights")
        tensors[weights] = np.tensordot(tensors.pop(name), tensors[weights], 1)
    head = _below(f"energy_heads.{k}", content.tensors)
    offsets = factor * head.pop("offset").astype(float)[description["element_inputs"]]
    tensors |= prefixed("energy", {name: factor * values for name, values in head.items()})
    member = Member(description, tensors, offsets)
    for h, (charges, term) in enumerate(zip(model["charge_heads"], model["coulombs"], strict=True)):
        if charges["network"] == k:
            tensors |= prefixed("charge", _below(f"charge_heads.{h}", content.tensors))
            member.coulomb_constant = factor * term["constant"]
    return member


class Start(NamedTuple):
    """A model to go on from."""

    members: list[Member]
    elements: list[str]
    onsets: np.ndarray  # the widest wall that it may get


def read_start(path: Path) -> Start:
    content = model_file.read(path)
    if content.model.get("units", {}).get("energy", {}).get("base") != "lj":
        HaloCalculator(path, device="cpu")  # refuses a file that breaks the format
    if obstacle := _obstacle(content.model):
        raise HaloError(f"--init cannot go on from {path}: {obstacle}. Distil it with --teacher")
    members = [_member(content, k) for k in range(content.model["members"])]
    elements = [element["name"] for element in content.model["elements"]]
    numbers = [atomic_numbers[name] for name in elements]
    onsets = content.tensors.get("repulsions.0.shape", inside_any_bond(numbers))
    return Start(members, elements, onsets)
