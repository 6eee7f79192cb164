"""Finds the line of the model author's own code, as "file:number: text", for messages."""

import inspect
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

Place = tuple[str, int]  # file and line number

_NEVER = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/", "<")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def finding(source: str, fix: str, cause: str) -> str:
    """Every message about a model has this form. Saved code has no `source`."""
    return "\n".join(filter(None, [source, f"Likely fix: {fix}", cause]))


def _is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


def innermost(places: Iterable[Place]) -> str:
    """Of a stack that lists callers first. An installed package counts only for want of better."""
    foreign = [place for place in places if not place[0].startswith(_NEVER)]
    installed = [place for place in foreign if _is_installed(place[0])]
    own = [p for p in foreign if p not in installed and not p[0].startswith(_STANDARD_LIBRARY)]
    if not (own or installed):
        return ""
    file, number = (own or installed)[-1]
    return f"{file}:{number}: {linecache.getline(file, number).strip()}".rstrip(": ")


def caller() -> str:
    """The line that the model is at now; empty in a backward pass of Torch's, or in saved code."""
    places: list[Place] = []
    for frame, number in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name in ("call_model", "differentiate"):
            return innermost(reversed(places))
        places.append((frame.f_code.co_filename, number))
    return ""


def definition_of(model: Any) -> str:
    """The first line of `forward`, which stands in where no one line is at fault."""
    code = getattr(inspect.unwrap(getattr(model, "forward", model)), "__code__", None)
    return innermost([(code.co_filename, code.co_firstlineno)]) if code else ""
