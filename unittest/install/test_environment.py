"""`pair-halo env`, in a package that is laid out as pip installs it."""

import shutil
import sys

import pytest
from installs import MELT, ROOT, assert_silicon_ran, shell

from support.backends import plugin_folder

ENV = f'"{sys.executable}" -m pair_halo env'


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "it's a $folder `x`"
    shutil.copytree(ROOT / "python/pair_halo", folder / "pair_halo")
    return folder


def test_env_lets_lammps_find_the_style_and_the_models(site, tmp_path):
    build = plugin_folder().parent
    shell(f'cmake --install "{build}" --prefix "$PYTHONPATH/pair_halo"', tmp_path, PYTHONPATH=site)
    command = f"""
        eval "$({ENV})"
        once=$(env)
        eval "$({ENV})"
        test "$once" = "$(env)"
        lmp {MELT.format('"$PAIR_HALO_SHARE"')}
    """
    assert_silicon_ran(shell(command, tmp_path, PYTHONPATH=site))


def test_env_without_a_plugin_says_how_to_get_one(site, tmp_path):
    said = shell(f"! {ENV}", tmp_path, PYTHONPATH=site)
    assert 'has no LAMMPS plugin; install it with `pip install ".[lammps]"`' in said
