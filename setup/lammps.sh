#!/usr/bin/env bash
# usage: lammps.sh RELEASE
# Downloads LAMMPS into the cache and builds it there as a shared library, unless that is done.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

case $1 in
  20250204)
    suite=trixie
    debian_sha256=3671165bd52fad36734e0a9136c5bc5ecb225e03988f8c89aa13366a8b53b1c7
    upstream_tag=patch_4Feb2025
    upstream_sha256=a4cb0a58451d47ac31ee3e1f148d92f445298d6e27f2d06f161b9b4168d79eb1
    ;;
  20260704)
    suite=testing
    debian_sha256=cddbc45a047416bd48a4a0b87f24a5b61b3446982b74d18cafe619c22b17eb62
    upstream_tag=
    ;;
  *) die "HALO_LAMMPS is $1; the releases known here are 20250204 and 20260704" ;;
esac
folder=$cache/lammps-$1
download=$folder/download
options=(-DBUILD_{SHARED_LIBS,MPI,OMP}=on -DPKG_{PLUGIN,MANYBODY,MOLECULE,KSPACE,MC,REPLICA}=on
  -DWITH_{JPEG,PNG,FFMPEG,CURL}=off -DFFT=KISS -DDOWNLOAD_POTENTIALS=off)

verify() {
  [[ $(sha256sum "$download"/*.tar.*) == "$1 "* ]] && return
  say "The download is not the expected file (sha256 $1)"
  rm -f "$download"/*.tar.*
  return 1
}

# Asks this machine's own Debian mirror, through a private sources list that needs no root.
fetch_from_debian() {
  local keyring=/usr/share/keyrings/debian-archive-keyring.gpg mirror apt
  [[ -f $keyring ]] && grep -qx ID=debian /etc/os-release || return 1
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
    "Release: $(source /etc/os-release && echo "${VERSION_CODENAME:-}")" | sed -n 1p)
  [[ -n $mirror ]] || return 1
  mkdir -p "$download/lists/partial" "$download/cache"
  echo "deb-src [signed-by=$keyring] $mirror $suite main" >"$download/sources.list"
  apt=(apt-get -qq -o Dir::Etc::SourceList="$download/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$download/lists" -o Dir::Cache="$download/cache")
  say "Downloading the source of LAMMPS $1 from Debian $suite"
  "${apt[@]}" update && (cd "$download" && "${apt[@]}" source --download-only --tar-only lammps) &&
    verify "$debian_sha256"
}

fetch_from_upstream() {
  [[ -n $upstream_tag ]] || return 1
  say "Downloading the source of LAMMPS $1 from its authors"
  # CMake is the one download tool that is sure to be here.
  echo 'file(DOWNLOAD ${url} ${file} TLS_VERIFY ON)' >"$download/download.cmake"
  cmake -Durl="https://github.com/lammps/lammps/archive/$upstream_tag.tar.gz" \
    -Dfile="$download/lammps.tar.gz" -P "$download/download.cmake" && verify "$upstream_sha256"
}

# The source folder appears in one rename, so it is whole if it exists.
fetch_source() {
  rm -rf "$download"
  mkdir -p "$download/unpacked"
  fetch_from_debian "$1" || fetch_from_upstream "$1" ||
    die "could not download LAMMPS $1; unpack its source as $folder/source and run this again"
  tar -xf "$download"/*.tar.* -C "$download/unpacked" --no-same-owner
  local top=$download/unpacked
  [[ -d $top/src ]] || top=$(echo "$top"/*)
  mv "$top" "$folder/source"
  rm -rf "$download"
}

stamp=$folder/build/complete
is_built() { [[ -x $folder/build/lmp && -f $stamp && $(<"$stamp") == "${options[*]}" ]]; }

is_built && exit 0
lock "lammps-$1"
is_built && exit 0
[[ -d $folder/source ]] || fetch_source "$1"

say "Building LAMMPS $1 in $folder/build (once; about 15 minutes divided by the cores)"
launcher=
has_command ccache && launcher=ccache
# A configuration that was cut short can leave a cache that CMake cannot go on from.
[[ -f $folder/build/build.ninja ]] || rm -rf "$folder/build"
cmake -S "$folder/source/cmake" -B "$folder/build" -G Ninja --log-level=WARNING \
  --no-warn-unused-cli -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_COMPILER_LAUNCHER=$launcher \
  -DCMAKE_CXX_FLAGS_RELEASE="${HALO_LAMMPS_FLAGS:--O2} -DNDEBUG" "${options[@]}"
cmake --build "$folder/build" --parallel "$jobs"
echo "${options[*]}" >"$stamp"
