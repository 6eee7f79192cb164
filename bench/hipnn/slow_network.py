"""Runs cases under slow_network.cpp, which delays and counts their MPI messages."""

import math
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from session import Case, Session

SOURCE = Path(__file__).with_suffix(".cpp")
# More ranks than cores are fine where only messages, or long delays, are counted.
CROWDED = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "20",
}


@dataclass(frozen=True)
class Traffic:
    """Of a rank and a step, on average."""

    messages: float
    bytes: float
    world_messages: float  # those of LAMMPS's communicator
    sums: float  # and barriers, whose cost grows with the logarithm of the ranks
    wide_collectives: float  # whose cost grows with the ranks


def set_delay(session: Session, seconds: float, bandwidth: float = math.inf) -> None:
    """`bandwidth` holds for a rank's messages to itself."""
    session.send(f"shell putenv HALO_DELAY_MS={seconds * 1e3} HALO_SELF_RATE={bandwidth}")


class SlowNetwork:
    def __init__(self, folder: Path) -> None:
        """Compiles the library into `folder`, for the MPI at hand."""
        folder.mkdir(parents=True, exist_ok=True)
        self.library = folder / "libslow_network.so"
        flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-DOMPI_SKIP_MPICXX"]
        subprocess.run(["mpicxx", *flags, SOURCE, "-o", self.library], check=True)

    def _under(self, case: Case, setting: str) -> Case:
        wrapper = ("env", f"LD_PRELOAD={self.library}", setting)
        return replace(case, wrapper=wrapper, environment=CROWDED | case.environment)

    def delayed(self, case: Case, milliseconds: float = 0) -> Case:
        return self._under(case, f"HALO_DELAY_MS={milliseconds}")

    def traffic(self, case: Case) -> Traffic:
        """Of the first step of the case's dynamics."""
        counts = []
        with tempfile.TemporaryDirectory() as scratch:
            report = Path(scratch, "traffic")
            for steps in (0, 1):
                session = Session(
                    self._under(replace(case, warm_up=steps), f"HALO_TRAFFIC={report}")
                )
                try:
                    session.set_up()
                finally:
                    session.close()
                counts.append(np.loadtxt(report))
        return Traffic(*((counts[1] - counts[0]) / case.ranks).tolist())
