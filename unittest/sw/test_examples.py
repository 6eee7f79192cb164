"""The examples print what their READMEs say, which LAMMPS's sw and OpenKIM's driver gave."""

import re

import pytest
from sw_support import POTENTIALS


@pytest.mark.parametrize("script", ["sw-silicon/in.vacancy", "mos2/in.sheet"])
def test_example(lmp, script):
    path = POTENTIALS.parent / "examples" / script
    log = lmp.run("variable steps index 100\n" + path.read_text()).log
    promised = re.findall(
        r"^[a-zS][^`\n]* \d\.\d+ (?:A|eV).*", path.with_name("README.md").read_text(), re.M
    )
    assert len(promised) >= 3
    for line in promised[:3]:
        assert line in log
