"""Runs scripts and configurations through lmp. Tests get a `Lammps` from the fixture `lmp`.

def test_silicon(lmp, backend):  # once for each back end, or see `on_backends`
    state = lmp.evaluate(diamond().rattled(), "Si.sw", backend, ranks=2)
    run = lmp.run(f"... pair_style {backend.style()} ... {measure('end')}", backend)
    assert_same(run.state("end"), state)
    assert "Si.xx" in lmp.error("... pair_coeff * * Si.xx Si", ranks=2)
"""

import re
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from support import processes
from support.backends import BACKENDS, CPU

# LAMMPS's factor from energy / volume to pressure.
PRESSURE_UNIT = {"metal": 1.6021765e6, "real": 68568.415, "lj": 1.0}
TENSOR_OF_SIX = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]


@dataclass(frozen=True)
class State:
    """Per-atom arrays are in order of ID. A virial is W = sum of d (x) f, so stress = -W / V."""

    energy: float
    virial: np.ndarray  # [3][3]
    volume: float
    ids: np.ndarray
    types: np.ndarray
    positions: np.ndarray
    forces: np.ndarray
    atom_energies: np.ndarray
    atom_virials: np.ndarray  # [atoms][3][3]
    columns: np.ndarray  # [atoms][those asked of `measure`]
    log: str

    @property
    def stress(self):
        return -self.virial / self.volume

    @property
    def kilobytes_per_atom(self):
        return float(re.search(r"memory (\S+) kB per atom", self.log)[1])


def measure(name="state", columns="", units="metal", steps=0):
    """Commands that run, and save the last step for `Run.state(name)`. They reset thermo_style."""
    stress = " ".join(f"c_atom_stress[{k}]" for k in range(1, 7))
    values = f"id type x y z fx fy fz c_atom_energy {stress}"
    virial = " ".join(f"$(c_virial[{k}]:%.17g)" for k in range(1, 7))
    return textwrap.dedent(f"""
        compute atom_energy all pe/atom
        compute atom_stress all stress/atom NULL virial
        compute virial all pressure NULL virial
        thermo_style custom step pe c_virial[1]
        thermo_modify norm no
        dump state all custom $(step+{steps}+(step+{steps}==0)) {name}.dump {values} {columns}
        dump_modify state sort id format float %.17g
        run {steps} post no
        print "{PRESSURE_UNIT[units]} $(pe:%.17g) $(vol:%.17g) {virial}" file {name}.txt screen no
        undump state
        thermo_style one
        uncompute atom_energy
        uncompute atom_stress
        uncompute virial
        """)


def assert_same(state, expected, tolerance=1e-9, per_atom=True):
    """Totals get `tolerance` for each atom."""
    atoms = max(len(expected.ids), 1)
    np.testing.assert_array_equal(state.ids, expected.ids)
    allowed = {"forces": 1, "energy": atoms, "virial": atoms}
    if per_atom:
        allowed |= {"atom_energies": 1, "atom_virials": 10}
    for name, factor in allowed.items():
        np.testing.assert_allclose(
            getattr(state, name),
            getattr(expected, name),
            rtol=0,
            atol=factor * tolerance,
            equal_nan=False,
            err_msg=name,
        )


@dataclass(frozen=True)
class Run:
    log: str  # all that LAMMPS printed
    folder: Path

    def state(self, name="state"):
        unit, energy, volume, *pressure = np.loadtxt(self.folder / f"{name}.txt")
        frame = (self.folder / f"{name}.dump").read_text().rpartition("ITEM: ATOMS")[2]
        names, *lines = frame.splitlines()
        table = np.array([line.split() for line in lines], float)
        table = table.reshape(len(lines), len(names.split()))
        return State(
            energy=energy,
            virial=np.array(pressure)[TENSOR_OF_SIX] * volume / unit,
            volume=volume,
            ids=table[:, 0].astype(int),
            types=table[:, 1].astype(int),
            positions=table[:, 2:5],
            forces=table[:, 5:8],
            atom_energies=table[:, 8],
            atom_virials=-table[:, 9:15][:, TENSOR_OF_SIX] / unit,
            columns=table[:, 15:],
            log=self.log,
        )

    def values(self, label):
        """The numbers of every `print "label ..."`, one row for each."""
        lines = re.findall(rf"^{re.escape(label)} (.*)$", self.log, re.MULTILINE)
        return np.array([line.split() for line in lines], float)


class Servers:
    """The running LAMMPS processes of a test session, the least recently used first."""

    MOST = 12

    def __init__(self, make_folder):
        self.make_folder = make_folder
        self.running = {}

    def get(self, *key):
        server = self.running.pop(key, None)
        if server is None or not server.alive:
            if len(self.running) >= self.MOST:
                self.running.pop(next(iter(self.running))).close()
            server = processes.Server(*key, self.make_folder("lmp"))
        self.running[key] = server
        return server

    def close(self):
        ends = [(server.close(), server.process.returncode) for server in self.running.values()]
        complaints = [last_words for last_words, status in ends if last_words and status != 0]
        assert not complaints, "\n".join(complaints)


class Lammps:
    """Runs in `folder`, which is the test's own. A back end may be given by its name."""

    def __init__(self, servers, folder):
        self.servers = servers
        self.folder = folder

    def _execute(self, script, backend, ranks, flags=(), fresh=False, env=None, timeout=120):
        backend = BACKENDS.get(backend, backend)
        lmp, flags = backend.executable(), (*backend.flags, *flags)
        script_file = self.folder / "in.test"
        script_file.write_text(textwrap.dedent(script) + "\n")
        if not fresh and not env:
            return self.servers.get(lmp, ranks, flags).run(script_file, timeout)
        process = processes.start(lmp, ranks, [*flags, "-in", "in.test"], self.folder, env)
        return processes.read_output(process, timeout), process.returncode == 0

    def run(self, script, backend=CPU, ranks=1, **options):
        """Options: further `flags` of lmp; `timeout`; `fresh=True` or `env` for a new process."""
        log, finished = self._execute(script, backend, ranks, **options)
        if not finished:
            pytest.fail(f"LAMMPS stopped:\n{log[-3000:]}")
        return Run(log, self.folder)

    def error(self, script, backend=CPU, ranks=1, whole=False, **options):
        """The first line of the message with which the script stops; with `whole`, the rest too.

        Ranks that report it alone may repeat it.
        """
        log, finished = self._execute(script, backend, ranks, **options)
        errors = re.findall(r"^ERROR.*", log, re.MULTILINE)
        if finished or not errors or sum("on proc" not in error for error in errors) > 1:
            pytest.fail(f"expected one LAMMPS error:\n{log[-3000:]}")
        return log[log.index(errors[0]) :] if whole else errors[0]

    def evaluate(
        self,
        system,
        model,
        backend=CPU,
        ranks=1,
        *,
        keywords="",
        precision="double",
        elements=None,
        units="metal",
        before="",
        after="",
        columns="",
        **options,
    ):
        """The `State` of a `System`, turned back into the system's own orientation.

        `before` comes before the box, and `after` after pair_coeff. `elements` names the types.
        """
        backend = BACKENDS.get(backend, backend)
        elements = elements or system.elements
        script = "\n".join(
            [
                before,
                system.read_commands(self.folder, elements, units),
                f"pair_style {backend.style(keywords, precision)}",
                f'pair_coeff * * "{model}" {" ".join(elements)}',
                after,
                measure(columns=columns, units=units),
            ]
        )
        state = self.run(script, backend, ranks, **options).state()
        turn = system.lammps_frame()[2]
        return replace(
            state,
            positions=state.positions @ turn.T,
            forces=state.forces @ turn.T,
            virial=turn @ state.virial @ turn.T,
            atom_virials=turn @ state.atom_virials @ turn.T,
        )
