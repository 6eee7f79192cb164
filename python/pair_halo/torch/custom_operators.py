"""What runs a model's custom operators in LAMMPS: a library, the package itself, or Python."""

import dataclasses
import re
from collections.abc import Iterable

import torch

from pair_halo.errors import HaloError
from pair_halo.torch.failures import ModelError

_BUILT_IN = ("aten::", "prim::", "prims::", "pair_halo::")


class NeedsGpu(ModelError):
    def __init__(self, source: str, op: str) -> None:
        fix = 'export with devices=["cuda"], and validate with device="cuda", on a GPU'
        super().__init__(source, fix, f"{op} is a Triton kernel, which cannot run on the CPU")


def is_custom(op: str) -> bool:
    return "::" in op and not op.startswith(_BUILT_IN)


def is_registered(op: str) -> bool:
    return bool(torch._C._jit_get_schemas_for_operator(op))


def is_triton(op: str) -> bool:
    """Whether `torch.library.triton_op` made it. Inductor then compiles its kernels in."""
    return op in torch._library.triton.triton_ops_to_kernels


def _is_from_python(op: str, keys: str) -> bool:
    pattern = rf"^({keys})\S*: registered at .*(\.py:|/dev/null)"
    return re.search(pattern, torch._C._dispatch_dump(op), re.MULTILINE) is not None


def schema_of(op: str) -> str:
    return str(torch._C._jit_get_schemas_for_operator(op)[0])


@dataclasses.dataclass
class Operators:
    """The custom operators that saved programs call."""

    has_libraries: bool
    in_libraries: set[str] = dataclasses.field(default_factory=set)
    in_python: set[str] = dataclasses.field(default_factory=set)

    def add(self, used: Iterable[str], script: bool) -> None:
        for op in sorted(filter(is_custom, set(used))):
            if is_triton(op):
                if script:
                    raise HaloError(
                        f"{op} is a Triton kernel, which TorchScript cannot hold: export a .pt2 "
                        "package"
                    )
            elif _is_from_python(op, "CPU|CUDA|Composite"):
                self.in_python.add(op)
            elif script and _is_from_python(op, "Autograd"):
                raise HaloError(
                    f"{op} has its gradient in Python, which TorchScript in LAMMPS cannot call: "
                    "export a .pt2 package, which holds the traced gradient"
                )
            elif not self.has_libraries:
                raise HaloError(f"the model calls {op}: name its library with libraries=[...]")
            else:
                self.in_libraries.add(op)

    def records(self) -> dict[str, list[object]]:
        """The manifest's keys."""
        records: dict[str, list[object]] = {"operators": [*sorted(self.in_libraries)]}
        if self.in_python:
            entries = ({"op": op, "schema": schema_of(op)} for op in sorted(self.in_python))
            records["python_operators"] = [*entries]
        return records
