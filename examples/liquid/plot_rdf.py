"""Draws rdf.txt, which in.liquid writes, as rdf.png."""

import numpy as np
from matplotlib.figure import Figure

_, r, g, coordination = np.loadtxt("rdf.txt", skiprows=4, unpack=True)
peak = np.argmax(g)
shell = np.searchsorted(r, 3.1)
print(f"first peak: g = {g[peak]:.2f} at {r[peak]:.2f} Å")
print(f"neighbours within {r[shell]:.1f} Å: {coordination[shell]:.1f}")

figure = Figure(figsize=(5, 3), layout="constrained")
axes = figure.subplots()
axes.axhline(1, color="0.85")
axes.plot(r, g)
axes.set(xlabel="r (Å)", ylabel="g(r)", title="Liquid silicon at 1800 K", xlim=(1.5, r[-1]))
figure.savefig("rdf.png", dpi=110)
