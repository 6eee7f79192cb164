"""Draws the power spectrum of current.txt, which in.infrared writes, as spectrum.png."""

import numpy as np
from matplotlib.figure import Figure

LIGHT = 0.0299792458  # cm/ps
WINDOW = 512  # samples
BANDS = {"libration": (300, 1100), "bend": (1300, 2000), "stretch": (2800, 4200)}  # 1/cm

_, time, *current = np.loadtxt("current.txt", unpack=True)
window = min(WINDOW, len(time))
pieces = np.lib.stride_tricks.sliding_window_view(current, window, axis=1)[:, :: window // 2]
# Classically, this is proportional to the absorption coefficient times the refractive index.
power = (np.abs(np.fft.rfft(pieces * np.hanning(window))) ** 2).mean(axis=(0, 1))
wavenumber = np.fft.rfftfreq(window, time[1] - time[0]) / LIGHT
for name, (low, high) in BANDS.items():
    inside = (low < wavenumber) & (wavenumber < high)
    print(f"{name}: {wavenumber[inside][power[inside].argmax()]:.0f} 1/cm")

figure = Figure(figsize=(5, 3), layout="constrained")
axes = figure.subplots()
axes.plot(wavenumber, power / power.max())
axes.set(xlabel="wavenumber (1/cm)", ylabel="absorption (arbitrary units)", xlim=(0, 4500))
axes.set_title("Liquid water at 300 K")
figure.savefig("spectrum.png", dpi=110)
