"""What CPU cores deliver on NumPy's matrix product, alone or several at once."""

import os
import statistics
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

# All copies wait for their input to close, so that they start together.
PROGRAM = """
import sys, timeit, numpy
matrix, result = numpy.ones((2, {size}, {size}), "float32")
print(flush=True)
sys.stdin.read()
print(*timeit.repeat(lambda: numpy.dot(matrix, matrix, result), number={number}, repeat=200))
"""
FLOPS_A_TRIAL = 2**31


def product_flops(size: int, copies: int = 1) -> NDArray[np.float64]:
    """The rate of every trial, [copies][trials], in processes of one thread each."""
    number = max(1, FLOPS_A_TRIAL // (2 * size**3))
    command = [sys.executable, "-c", PROGRAM.format(size=size, number=number)]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with ExitStack() as stack:
        pipes = []
        for _ in range(copies):
            run = stack.enter_context(
                subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=one_thread
                )
            )
            assert run.stdin is not None and run.stdout is not None
            run.stdout.readline()
            pipes.append((run.stdin, run.stdout))
        for start, _ in pipes:
            start.close()
        seconds = np.array([output.read().split() for _, output in pipes], dtype=np.float64)
    return 2 * size**3 * number / seconds


def sustained_flops(copies: int) -> float:
    """The slowest core's rate, on matrices that stay in its own cache."""
    return min(statistics.harmonic_mean(trials) for trials in product_flops(128, copies).tolist())
