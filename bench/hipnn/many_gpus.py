"""What the halo costs: on a slow network, predicted for many GPUs, and measured on them."""

import json
import math
import re
import shlex
import statistics
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from modes import Row, _on_ranks, _ratio, _timed, named_case
from session import LIST_INTERVAL, Case, Session
from shipped import ROOT
from slow_network import SlowNetwork, set_delay
from workloads import SILICON, WATER_GRID


@dataclass(frozen=True)
class Network:
    """What the prediction assumes, for a cubic grid of ranks."""

    ranks: int
    latency: float  # seconds
    bandwidth: float = math.inf  # bytes a second, out of one GPU
    per_message: float = 0  # seconds

    @property
    def side(self) -> int:
        return round(self.ranks ** (1 / 3))

    def round_seconds(self, messages: float, size: float) -> float:
        return self.latency + messages * self.per_message + size / self.bandwidth


# NVLink within a node, and a 200 Gb/s card for each GPU beyond it.
NETWORKS = [Network(8, 10e-6, 150e9, 2e-6), *(Network(n, 20e-6, 25e9, 2e-6) for n in (64, 512))]
TRAINED = {"Si-hop.hipnn": SILICON, "water-coulomb.hipnn": WATER_GRID}
TRIAL_STEPS = 86  # in which a GPU chooses its overlap
RUNS, TURNS = 3, 7
SWAPS = 6  # of LAMMPS's relay
SUMS_OF_A_LIST, SUMS_OF_A_CENSUS = 4, 2
POSITION_BYTES, CHARGE_BYTES, MESH_POINT_BYTES = 24, 32, 4
SPLINE_ORDER = 8


def _halo_cases(options: Namespace) -> list[Case]:
    """Under newton on, LAMMPS would relay the forces as well as the positions."""

    def case_of(name: str, atoms: int) -> Case:
        if name not in TRAINED:
            return named_case(options, name, atoms)
        system = TRAINED[name].build(atoms)
        return Case(name, ROOT / "potentials" / name, system, options.style, options.keywords)

    cases = [case_of(name, atoms) for atoms in options.atoms for name in options.workloads]
    return [replace(case, preamble="newton off") for case in cases]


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
                traffic = network.traffic(split)
                sent[route] = traffic.bytes
                row: Row = {"workload": case.name, "ranks": ranks, "exchange": route}
                row |= _delays_paid(options, network, split, options.delays)
                row |= {"messages": traffic.messages, "mb": sent[route] / 1e6}
                rows.append(row | {"bytes_vs_lammps": sent[route] / max(sent["lammps"], 1)})
    return rows


class Bench:
    """One LAMMPS on the slow network, which takes the cases in turn."""

    def __init__(self, session: Session, seconds: float) -> None:
        self.session, self.seconds = session, seconds

    def _restyle(self, keywords: str) -> None:
        """The sums of a run's last output would pay delays too."""
        self.session.send(
            _with(self.session.case, keywords).pair_commands + "thermo_style custom step"
        )

    def settle(self, keywords: str = "", delay: float = 0, bandwidth: float = math.inf) -> int:
        """Lets a GPU choose its overlap. Returns the steps of one timed run."""
        self._restyle(keywords)
        set_delay(self.session, delay, bandwidth)
        is_on_trial = self.session.case.style != "cpu" and keywords
        first, _ = self.session.run(TRIAL_STEPS if is_on_trial else 2)
        return LIST_INTERVAL * math.ceil(self.seconds / (RUNS * first * LIST_INTERVAL))

    def step_seconds(
        self, keywords: str = "", delay: float = 0, bandwidth: float = math.inf
    ) -> float:
        steps = self.settle(keywords, delay, bandwidth)
        times = [self.session.run(steps)[0] for _ in range(RUNS if steps > LIST_INTERVAL else 1)]
        set_delay(self.session, 0)
        return statistics.median(times)

    def profile(self, keywords: str) -> tuple[str, list[float]]:
        """The log, and for each round of a step the seconds of interior work that it overlaps."""
        with tempfile.TemporaryDirectory() as scratch:
            trace = Path(scratch, "trace.json")
            self._restyle(f'{keywords} trace "{trace}"')
            log = self.session.send("run 3")
            events = [event for event in json.loads(trace.read_text()) if event["pid"] == 0]
        steps: list[list[float]] = [[]]
        interior = 0.0
        for event in events:
            if event["name"].startswith("interior"):
                interior += event["dur"] / 1e6
            elif event["name"] == "halo wait":
                steps[-1].append(interior)
                interior = 0.0
            elif event["name"] == "pair halo":
                steps.append([])
        return log, np.median(steps[:-1], axis=0).tolist()


@contextmanager
def _bench(options: Namespace, case: Case) -> Iterator[Bench]:
    with closing(Session(SlowNetwork(options.models).delayed(case))) as session:
        yield Bench(session, options.seconds)


class RankAmongMany:
    """One rank that does not fold its ghosts. It packs and unpacks all, and sends to itself."""

    def __init__(self, bench: Bench, case: Case) -> None:
        bench.session.set_up(case)
        self.bench, self.atoms = bench, case.system.atoms
        self.seconds_by_wire: dict[tuple[float, float], float] = {}
        self.sends_positions = case.style == "halo/kk"
        log, rounds = bench.profile("fold no")
        self.ghosts = float(re.findall(r"Nghost: +(\S+) ave", log)[0])
        # All rounds count as rounds of features, though the last has only forces.
        self.round_bytes = float(re.findall(r"(\S+) bytes", log)[0]) / max(len(rounds) - 1, 1)
        mesh = re.search(r"mesh of (\d+)", log)
        self.mesh_side = int(mesh[1]) if mesh else 0
        self.mesh_seconds = float(re.findall(r"mesh +(\S+)", log)[-1]) / 1e3 if mesh else 0

    def predicted_seconds(self, network: Network) -> float:
        """Runs the halo's rounds with their delays, and adds the messages that nothing hides."""
        wire = network.round_seconds(min(network.ranks - 1, 26), 0), network.bandwidth
        if wire not in self.seconds_by_wire:
            keywords = "fold no positions direct" if self.sends_positions else "fold no"
            self.seconds_by_wire[wire] = self.bench.step_seconds(keywords, *wire)
        return (
            self.seconds_by_wire[wire] + self._lammps_seconds(network) + self._mesh_seconds(network)
        )

    def _lammps_seconds(self, network: Network) -> float:
        migration = 3 * 2 * min(network.side - 1, 2)  # counts and atoms, in one or both directions
        sums = SUMS_OF_A_LIST + (SUMS_OF_A_CENSUS if self.mesh_side else 0)
        # The ghosts' counts and origins take the relay once more each, and the plan one round.
        of_a_list = migration + 2 * SWAPS + 1 + sums * math.log2(network.ranks)
        if self.sends_positions:
            # They have a plan of their own. A list's step relays them, and the others have a round.
            of_a_list += SWAPS + 1 + math.log2(network.ranks)
            return of_a_list / LIST_INTERVAL * network.latency
        positions = POSITION_BYTES * self.ghosts / network.bandwidth
        return (SWAPS + of_a_list / LIST_INTERVAL) * network.latency + positions

    def _mesh_seconds(self, network: Network) -> float:
        """What the busiest rank adds to one rank's mesh: five rounds, and its larger share."""
        if not self.mesh_side:
            return 0
        planes = self.mesh_side * network.side / network.ranks  # of a rank, on average
        share = math.ceil(planes) / planes
        copies = (math.ceil(planes) + SPLINE_ORDER - 1) / planes
        others = network.ranks - 1
        readers = min(others, network.side**2 + SPLINE_ORDER)
        # The counts are acknowledged, and a barrier follows.
        counts = (
            network.round_seconds(readers, 0) + (1 + math.log2(network.ranks)) * network.latency
        )
        charges = network.round_seconds(readers, CHARGE_BYTES * self.atoms * copies)
        transpose = network.round_seconds(others, MESH_POINT_BYTES * self.mesh_side**3 * share)
        return counts + 2 * charges + 2 * transpose + (share - 1) * self.mesh_seconds


def _in_turns(folded: Bench, unfolded: Bench) -> list[float]:
    """Seconds a step of each. The host's load and the GPU's clock drift, so they take turns."""
    folded.settle()
    steps = unfolded.settle("fold no")
    turns = [[bench.session.run(steps)[0] for bench in (folded, unfolded)] for _ in range(TURNS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def halo(options: Namespace) -> list[Row]:
    """What the halo costs one rank, and the efficiency that this predicts for many GPUs.

    Weak scaling has the given atoms on each GPU. Strong scaling spreads the largest system.
    """
    cases = _halo_cases(options)
    rows: list[Row] = []
    with _bench(options, cases[0]) as bench, _bench(options, cases[0]) as alone:
        for case in cases:
            rank = RankAmongMany(bench, case)
            alone.session.set_up(case)
            folded, unfolded = _in_turns(alone, bench)
            row: Row = {"workload": case.name, "atoms": rank.atoms, "failed": False}
            row |= {"step_ms": 1e3 * folded, "unfolded_ms": 1e3 * unfolded}
            row |= {"unfolded_cost": unfolded / folded - 1, "round_mb": rank.round_bytes / 1e6}
            for network in NETWORKS if case.style != "cpu" else []:
                row[f"predicted_{network.ranks}_gpus"] = folded / rank.predicted_seconds(network)
            rows.append(row)
    for row in rows:
        kin = [other for other in rows if other["workload"] == row["workload"]]
        whole = max(kin, key=lambda other: other["atoms"])
        for gpus in (network.ranks for network in NETWORKS):
            weak = row.get(f"predicted_{gpus}_gpus")
            if weak and math.isclose(whole["atoms"], gpus * row["atoms"], rel_tol=0.2):
                per_atom = [each["step_ms"] / each["atoms"] for each in (whole, row)]
                whole[f"predicted_strong_{gpus}"] = weak * per_atom[0] / per_atom[1]
    return rows


def forecast(options: Namespace) -> list[Row]:
    """Checks the prediction: it is made for eight ranks on cores with a delay, and then they run.

    Cores slow each other down, so the table also has what the delay alone adds to a step.
    """
    cases = _halo_cases(options)
    network = Network(8, options.delay / 1e3)
    rows: list[Row] = []
    with _bench(options, cases[0]) as bench:
        for case in cases:
            rank = RankAmongMany(bench, case)
            plain, delayed = bench.step_seconds("fold no"), rank.predicted_seconds(network)
            row: Row = {"workload": case.name, "atoms": rank.atoms, "failed": False}
            rows.append(row | {"predicted_ms": 1e3 * delayed, "to_add_ms": 1e3 * (delayed - plain)})
    with _bench(options, _on_ranks(cases[0], network.ranks)) as bench:
        for case, row in zip(cases, rows, strict=True):
            bench.session.set_up(_on_ranks(case, network.ranks))
            plain, delayed = (bench.step_seconds("", delay) for delay in (0, network.latency))
            row |= {"measured_ms": 1e3 * delayed, "added_ms": 1e3 * (delayed - plain)}
    return rows


def overlap(options: Namespace) -> list[Row]:
    """What the overlap saves when each message takes as long as a round's mean interior work.

    Ranks that share a GPU would fill each other's waits. So use one there, which sends to itself.
    """
    ranks = options.ranks or (8 if options.style == "cpu" else 1)
    cases = [_with(_on_ranks(case, ranks), "fold no") for case in _halo_cases(options)]
    rows: list[Row] = []
    with _bench(options, cases[0]) as bench:
        for case in cases:
            bench.session.set_up(case)
            _, interiors = bench.profile("overlap yes")
            delay = statistics.mean(interiors)
            apart, hidden = (bench.step_seconds(f"overlap {word}", delay) for word in ("no", "yes"))
            could_hide = sum(min(delay, interior) for interior in interiors)
            row: Row = {"workload": case.name, "ranks": ranks, "failed": False}
            row |= {"delay_ms": 1e3 * delay, "without_ms": 1e3 * apart, "with_ms": 1e3 * hidden}
            row |= {"could_hide_ms": 1e3 * could_hide, "saved": (apart - hidden) / could_hide}
            rows.append(row)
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
