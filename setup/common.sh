# Folders and functions shared by ./run, the set-up scripts and CI. Source it from bash.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pair_halo
venv=$cache/venv

default_release=20250204
release=${HALO_LAMMPS:-$default_release}
lammps=$cache/lammps-$release
build=build
[[ $release == "$default_release" ]] || build=build-$release

kokkos_build=${HALO_KOKKOS_LAMMPS:-}
if [[ -z $kokkos_build && $release == "$default_release" && -x $cache/lammps-kokkos/lmp ]]; then
  kokkos_build=$(cd "$cache/lammps-kokkos" && pwd -P)
fi

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}

say() { printf '==> %s\n' "$*"; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

has_command() { command -v "$1" >/dev/null; }

# lock NAME: waits until no other checkout is changing NAME in the cache, and holds it until exit.
lock() {
  mkdir -p "$cache"
  exec 9>"$cache/$1.lock"
  if has_command flock && ! flock -n 9; then
    say "Waiting for another set-up of $1"
    flock 9
  fi
}

# build_plugin FOLDER [CMAKE_OPTION]...
build_plugin() {
  local options=(-DHALO_PYTHON="$venv/bin/python" -DLAMMPS_SOURCE_DIR="$lammps/source"
    -DLAMMPS_BINARY_DIR="$lammps/build" -DLAMMPS_KOKKOS_BINARY_DIR="$kokkos_build")
  [[ -f $1/CMakeCache.txt ]] || options+=(-G Ninja)
  if has_command ccache; then options+=(-DCMAKE_{CXX,CUDA}_COMPILER_LAUNCHER=ccache); fi
  say "Building the plugin in $1"
  VIRTUAL_ENV=$venv PATH=$venv/bin:$PATH cmake -S "$root" -B "$1" --no-warn-unused-cli \
    --log-level=NOTICE "${options[@]}" "${@:2}"
  # ccache sees relative paths, so that another checkout gets its hits.
  CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 cmake --build "$1" --parallel "$jobs"
}

# run_tests FOLDER [CTEST_OPTION]...
run_tests() (
  say "Testing in $1"
  source "$1/env.sh"
  ctest --test-dir "$1" --parallel "$jobs" --output-on-failure "${@:2}"
)
