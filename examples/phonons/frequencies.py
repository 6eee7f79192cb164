"""Prints the frequencies of the dynamical matrix that in.phonons wrote, with their degeneracies."""

from collections import Counter

import numpy as np

entries = np.loadtxt("dynamical-matrix.txt")  # in 1/ps^2
matrix = entries.reshape(2 * [round(entries.size**0.5)])
squares = np.linalg.eigvalsh((matrix + matrix.T) / 2)
terahertz = np.sign(squares) * np.sqrt(np.abs(squares)) / (2 * np.pi)
for frequency, modes in Counter(np.round(terahertz, 1) + 0.0).items():
    print(f"{frequency:5.1f} THz, {modes} modes")
