"""How long each rank computes, without its exchanges and waits, from the plugin's trace."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

WHOLE_STEP = "pair halo"
EXCHANGES = ("halo", "new list", "return forces")


def work_ms(trace: Path) -> NDArray[np.float64]:
    """[ranks][steps]"""
    steps: dict[int, list[float]] = defaultdict(lambda: [0.0])
    # A stage is written when it ends, so a step follows its parts.
    for event in json.loads(trace.read_text()):
        if event["name"] == WHOLE_STEP:
            steps[event["pid"]].append(0.0)
        elif "dur" in event and not event["name"].startswith(EXCHANGES):
            steps[event["pid"]][-1] += event["dur"] / 1e3
    return np.array([of_rank[:-1] for of_rank in steps.values()])
