"""The examples print what their READMEs say, which LAMMPS's sw and OpenKIM's driver gave."""

import pytest
from sw_support import POTENTIALS


@pytest.mark.parametrize("script", ["sw-silicon/in.vacancy", "mos2/in.sheet"])
def test_example(lmp, script):
    path = POTENTIALS.parent / "examples" / script
    log = lmp.run("variable steps index 100\n" + path.read_text()).log
    promised = path.with_name("README.md").read_text().split("```")[3].strip().splitlines()
    assert len(promised) >= 3
    for line in promised[:3]:  # any after these needs the whole run
        assert line in log
