"""What CMake makes of each kind of LAMMPS release, from a few lines of its headers."""

import pytest
from installs import ROOT, shell

SCRIPT = f"""
cmake_minimum_required(VERSION 3.22)
include("{ROOT}/cmake/HaloLammpsRelease.cmake")
halo_read_lammps_version(${{CMAKE_CURRENT_LIST_DIR}} lammps)
halo_check_lammps_release(lammps)
halo_write_lammps_features(${{lammps_SRC}} ${{CMAKE_CURRENT_LIST_DIR}})
halo_missing_kokkos_names(${{lammps_SRC}} missing)
message("date ${{lammps_DATE}}, missing ${{missing}}")
"""


def configure(folder, version, update=None, **files):
    header = f'#define LAMMPS_VERSION "{version}"\n'
    if update:
        header += f'#define LAMMPS_UPDATE "{update}"\n'
    (folder / "src").mkdir()
    for name, text in {"version_h": header, "lammpsplugin_h": "", **files}.items():
        (folder / "src" / name.replace("_", ".")).write_text(text)
    (folder / "read.cmake").write_text(SCRIPT)
    return " ".join(shell("cmake -P read.cmake || echo FAILED", folder).split())


@pytest.mark.parametrize(
    ("version", "update", "source", "date"),
    [
        ("30 Sep 2026", None, "++num_ver;", 20260930),
        ("30 Sep 2026", "Update 1", "++num_ver;", 20260930),
        ("30 Sep 2026", "Development", "++num_ver;", 20260931),
        ("4 Feb 2025", "Development", "", 20250204),
    ],
)
def test_date_is_the_one_that_lammps_reports(tmp_path, version, update, source, date):
    said = configure(tmp_path, version, update, lammps_cpp=source)
    assert f"date {date}," in said
    assert "Warning" not in said
    assert ("development build" in said) == (update == "Development")


def test_unknown_release_is_named_and_still_built(tmp_path):
    said = configure(tmp_path, "11 Feb 2027")
    assert "does not know LAMMPS 11 Feb 2027" in said
    assert "k_buf_send in comm_tiled_kokkos.h" in said
    assert "FAILED" not in said


def test_older_release_is_refused(tmp_path):
    said = configure(tmp_path, "29 Aug 2024")
    assert "needs LAMMPS 4 Feb 2025 or newer, not 29 Aug 2024" in said
    assert "FAILED" in said


@pytest.mark.parametrize(("member", "has"), [("Map *pair_map;", 1), ("Map &pair_styles();", 0)])
def test_style_maps_are_found_by_feature_not_by_date(tmp_path, member, has):
    configure(tmp_path, "4 Jul 2026", force_h=member)
    assert f"HAS_STYLE_MAPS {has}" in (tmp_path / "lammps_features.h").read_text()
