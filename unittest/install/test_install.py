"""Installs the build at hand. fresh_builds.py has the slow tests, which start from a clone."""

import pytest
from installs import assert_melts_silicon, shell

from support.backends import plugin_folder


@pytest.fixture
def build():
    return plugin_folder().parent


def test_installed_tree_can_be_moved(build, tmp_path):
    shell(f'cmake --install "{build}" --prefix first; mv first "moved away"', tmp_path)
    assert_melts_silicon(tmp_path / "moved away", tmp_path)


def test_package_runs_and_seeks_no_library_in_the_build(build, tmp_path):
    shell(f'cpack --config "{build}/CPackConfig.cmake" -B .; tar xf pair_halo-*.tar.gz', tmp_path)
    [prefix] = [path for path in tmp_path.glob("pair_halo-*") if path.is_dir()]
    assert_melts_silicon(prefix, tmp_path)
    dynamic_sections = shell("readelf -d lib*/pair_halo/*.so", prefix)
    assert "NEEDED" in dynamic_sections
    assert str(build) not in dynamic_sections
