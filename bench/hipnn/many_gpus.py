"""What the halo costs: on a slow network, predicted for many GPUs, and measured on them."""

import json
import re
import shlex
import subprocess
import tempfile
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from modes import Row, _cases, _on_ranks, _ratio, _timed
from session import LIST_INTERVAL, Case, Session
from slow_network import SlowNetwork
from workloads import SILICON


@dataclass(frozen=True)
class Link:
    """What the prediction assumes."""

    latency: float  # seconds
    bandwidth: float  # bytes a second, out of one GPU
    peers: int


NVLINK = Link(10e-6, 150e9, 7)  # within a node
NETWORK = Link(20e-6, 25e9, 26)  # a 200 Gb/s card for each GPU
LINKS = {8: NVLINK, 64: NETWORK, 512: NETWORK}
MESSAGE_SECONDS = 2e-6  # for each message of a round
LONG_DELAY_MS = 5.0
POSITION_BYTES = 24


def _halo_cases(options: Namespace) -> list[Case]:
    """Under newton on, LAMMPS would relay the forces as well as the positions."""
    return [replace(case, preamble="newton off") for case in _cases(options)]


def _with(case: Case, keywords: str) -> Case:
    return replace(case, keywords=f"{case.keywords} {keywords}")


def _rows(options: Namespace, cases: list[Case]) -> list[Row]:
    return [row for _, _, row in _timed(options, cases)]


def _delays_paid(options: Namespace, network: SlowNetwork, case: Case, delays: list[float]) -> Row:
    """By how many delays a step grows, from the first to the second."""
    short, long = _rows(options, [network.delayed(case, delay) for delay in delays])
    if short["failed"] or long["failed"]:
        return short | {"failed": True}
    paid = (long["step_ms"] - short["step_ms"]) / (delays[1] - delays[0])
    return short | {"delayed_ms": long["step_ms"], "delays_paid": paid}


def latency(options: Namespace) -> list[Row]:
    """Both routes of the halo on a slow network: their traffic, and the delays that a step pays.

    A delay that overlaps with work is not paid. To see that, give each rank a core of its own.
    """
    network = SlowNetwork(options.models)
    rows = []
    for case in _halo_cases(options):
        for ranks in options.ranks:
            sent = {}
            for route in ("lammps", "direct"):
                split = _with(_on_ranks(case, ranks), f"exchange {route}")
                messages, sent[route] = network.traffic(split)
                row: Row = {"workload": case.name, "ranks": ranks, "exchange": route}
                row |= _delays_paid(options, network, split, options.delays)
                row |= {"messages": messages, "mb": sent[route] / 1e6}
                rows.append(row | {"bytes_vs_lammps": sent[route] / max(sent["lammps"], 1)})
    return rows


@dataclass(frozen=True)
class RankAmongMany:
    """One rank that does not fold its ghosts. It packs and unpacks all, and sends to itself."""

    seconds: float  # a step
    position_bytes: float
    halo_bytes: float
    cover: list[float]  # for each round, the seconds of interior work that it overlaps

    def step_seconds(self, link: Link, serial_rounds: float) -> float:
        """`serial_rounds` are those of LAMMPS and of list builds, which nothing hides."""
        serial = serial_rounds * link.latency + self.position_bytes / link.bandwidth
        # All rounds count as rounds of features, though the last has only forces.
        size = self.halo_bytes / max(len(self.cover) - 1, 1)
        wire = link.latency + link.peers * MESSAGE_SECONDS + size / link.bandwidth
        return self.seconds + serial + sum(max(wire - cover, 0) for cover in self.cover)


def _cover(trace: Path) -> list[float]:
    steps: list[list[float]] = [[]]
    interior = 0.0
    for event in json.loads(trace.read_text()):
        if event["name"].startswith("interior"):
            interior += event["dur"] / 1e6
        elif event["name"] == "halo wait":
            steps[-1].append(interior)
            interior = 0.0
        elif event["name"] == "pair halo":
            steps.append([])
    return np.median(steps[:-1], axis=0).tolist()


def _among_many(unfolded: Case, step_ms: float) -> RankAmongMany:
    with tempfile.TemporaryDirectory() as scratch:
        trace = Path(scratch, "trace.json")
        session = Session(_with(unfolded, f'trace "{trace}"'))
        try:
            session.set_up()
            log = session.send(f"run {LIST_INTERVAL - 1}")
        finally:
            session.close()
        ghosts = float(re.findall(r"Nghost: +(\S+) ave", log)[0])
        size = float(re.findall(r"(\S+) bytes", log)[0])
        return RankAmongMany(step_ms / 1e3, POSITION_BYTES * ghosts, size, _cover(trace))


def _rounds_on_eight_ranks(options: Namespace, case: Case) -> float:
    """Of a two-layer model's step, with list builds, in a system too small to hide any."""
    model = Path(__file__).resolve().parents[2] / "potentials/Si.hipnn"
    tiny = replace(case, model=model, system=SILICON.build(64), style="cpu", keywords="")
    delays = [LONG_DELAY_MS, 3 * LONG_DELAY_MS]
    row = _delays_paid(options, SlowNetwork(options.models), _on_ranks(tiny, 8), delays)
    if row["failed"]:
        raise ValueError("the latency test failed")
    return row["delays_paid"]


def halo(options: Namespace) -> list[Row]:
    """What the halo costs one rank, and the efficiency that this predicts for many GPUs.

    Weak scaling has the given atoms on each GPU. Strong scaling splits eight times as many.
    """
    cases = _halo_cases(options)
    rounds = _rounds_on_eight_ranks(options, cases[0])
    rows = []
    for case in cases:
        atoms = case.system.atoms
        eighth = Namespace(**vars(options) | {"workloads": [case.name], "atoms": [atoms // 8]})
        unfolded = [_with(own, "fold no") for own in (case, *_halo_cases(eighth))]
        row, *parts = _rows(options, [case, *unfolded])
        [whole] = _rows(options, [replace(case, system=case.system.repeated(2, 2, 2))])
        rows.append(row)
        row["failed"] = any(run["failed"] for run in (row, whole, *parts))
        if row["failed"]:
            continue
        large, small = map(_among_many, unfolded, (part["step_ms"] for part in parts))
        row["unfolded_ms"] = parts[0]["step_ms"]
        row["unfolded_cost"] = row["unfolded_ms"] / row["step_ms"] - 1
        row["halo_mb"] = (large.halo_bytes + large.position_bytes) / 1e6
        row["rounds"] = rounds
        if case.style == "cpu":
            continue
        serial = rounds - len(large.cover)
        for gpus, link in LINKS.items():
            row[f"predicted_{gpus}_gpus"] = row["step_ms"] / 1e3 / large.step_seconds(link, serial)
        for gpus, rank, part in ((8, large, parts[0]), (64, small, parts[1])):
            rate = part["atoms"] / rank.step_seconds(LINKS[gpus], serial)
            row[f"predicted_strong_{gpus}"] = rate / whole["rate"]
    return rows


def gpus(options: Namespace) -> list[Row]:
    """Weak and strong scaling as they really are, with a rank for each GPU.

    Weak scaling has the given atoms on each rank. Strong scaling keeps those of the most ranks.
    """
    on_node = 1
    if options.style != "cpu":
        on_node = len(re.findall("^GPU", subprocess.getoutput("nvidia-smi -L"), re.MULTILINE))
    counts = options.ranks or sorted({2**k for k in range(on_node.bit_length())} | {on_node})
    launcher = tuple(shlex.split(options.launcher))
    rows = []
    for case in _halo_cases(options):
        weak = [_on_ranks(replace(case, gpus=on_node, launcher=launcher), n) for n in counts]
        strong = [replace(run, system=weak[-1].system) for run in weak]
        for scaling, runs in (("weak", weak), ("strong", strong)):
            timed = [row for run in runs for row in _rows(options, [run])]
            for ranks, row in zip(counts, timed, strict=True):
                speedup = _ratio(row, timed[0], "rate")
                efficiency = speedup and speedup * counts[0] / ranks
                rows.append({"scaling": scaling, "ranks": ranks} | row | {"efficiency": efficiency})
    return rows
