"""Runs a training step on a GPU as one CUDA graph.

A step is hundreds of small kernels, which take Python ten times as long to launch as the GPU to
run. A graph needs fixed shapes, so each array is padded with zeros to the largest shape so far.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

Parts = Sequence[Any]  # named tuples of arrays
Shapes = list[tuple[int, ...]]

_SLACK = 1.1  # of an axis that had to grow


def _like(parts: Parts, tensors: Iterator[Tensor]) -> list[Any]:
    return [part._make(next(tensors) for _ in part) for part in parts]


def on_device(parts: Parts, device: torch.device) -> list[Any]:
    return _like(parts, (torch.from_numpy(array).to(device) for part in parts for array in part))


def grown(room: Shapes, needed: Shapes) -> Shapes:
    """Axes that were equally long so far stay so, and those that never change get no padding."""
    return [
        tuple(
            old if new <= old else math.ceil(_SLACK * new) for old, new in zip(*both, strict=True)
        )
        for both in zip(room, needed, strict=True)
    ]


class Padded:
    """Room for some arrays on a device, which one copy fills."""

    def __init__(self, arrays: Sequence[np.ndarray], shapes: Shapes, device: torch.device) -> None:
        self.shapes = shapes
        sizes = np.array([math.prod(s) * a.itemsize for s, a in zip(shapes, arrays, strict=True)])
        self._starts = [0, *(-(-sizes // 256) * 256).cumsum().tolist()]
        self._bytes = torch.empty(self._starts[-1], dtype=torch.uint8, device=device)
        self.tensors = [
            self._bytes[start : start + size].view(torch.from_numpy(array).dtype).view(shape)
            for array, shape, start, size in zip(arrays, shapes, self._starts, sizes, strict=False)
        ]

    def fill(self, arrays: Sequence[np.ndarray]) -> None:
        # Torch reuses pinned memory only once its copy is done, so the host can run ahead.
        staged = torch.empty(len(self._bytes), dtype=torch.uint8, pin_memory=self._bytes.is_cuda)
        memory = staged.numpy()
        memory.fill(0)
        for array, shape, start in zip(arrays, self.shapes, self._starts, strict=False):
            np.ndarray(shape, array.dtype, memory, start)[tuple(map(slice, array.shape))] = array
        self._bytes.copy_(staged, non_blocking=True)


class Replay:
    """Calls `step` with the parts as tensors. It may change tensors in place, and never wait."""

    def __init__(self, step: Callable[..., Tensor], device: torch.device) -> None:
        self._step, self._device = step, device
        self._graphs: dict[int, tuple[Padded, torch.cuda.CUDAGraph, Tensor]] = {}
        if device.type == "cuda":
            self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def __call__(self, *parts: Any) -> Tensor:
        if self._device.type != "cuda":
            return self._step(*on_device(parts, self._device))
        arrays = [array for part in parts for array in part]
        shapes = [array.shape for array in arrays]
        # Steps of like size share a graph, so one large frame does not slow all others.
        size = sum(array.size for array in arrays)
        key = next((first for first in self._graphs if size / 2 < first < 2 * size), size)
        if key in self._graphs:
            inputs, graph, result = self._graphs[key]
            if (shapes := grown(inputs.shapes, shapes)) == inputs.shapes:
                inputs.fill(arrays)
                graph.replay()
                return result.clone()
        inputs = Padded(arrays, shapes, self._device)
        inputs.fill(arrays)
        arguments, graph = _like(parts, iter(inputs.tensors)), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            first = self._step(*arguments)  # a capture runs nothing, and can set nothing up
            graph.capture_begin(self._pool)
            try:
                result = self._step(*arguments)
            finally:
                graph.capture_end()
        torch.cuda.synchronize()
        self._graphs[key] = inputs, graph, result
        return first.clone()
