# Folders and functions shared by ./run, the set-up scripts and CI. Source it from bash.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pair_halo
venv=$cache/venv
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

# from_debian FOLDER deb|deb-src SUITE APT_COMMAND...: downloads into FOLDER from this machine's own
# Debian mirror, through a private sources list that needs no root. `architecture` may name another
# than this machine's.
from_debian() (
  keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  [[ -f $keyring ]] && grep -qx ID=debian /etc/os-release || exit 1
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
    "Release: $(source /etc/os-release && echo "${VERSION_CODENAME:-}")" | sed -n 1p)
  [[ -n $mirror ]] || exit 1
  mkdir -p "$1/lists/partial" "$1/cache"
  echo "$2 [signed-by=$keyring] $mirror $3 main" >"$1/sources.list"
  apt=(apt-get -qq -o Dir::Etc::SourceList="$1/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$1/lists" -o Dir::Cache="$1/cache" -o APT::Sandbox::User="$(id -un)")
  [[ -z ${architecture:-} ]] || apt+=(-o APT::Architecture="$architecture" -o APT::Architectures="$architecture")
  cd "$1" && "${apt[@]}" update && "${apt[@]}" "${@:4}"
)

# build_plugin FOLDER [CMAKE_OPTION]...: for the LAMMPS of choose_lammps.
build_plugin() {
  local options=(-DHALO_PYTHON="$venv/bin/python" -DLAMMPS_KOKKOS_BINARY_DIR="$kokkos_build")
  if [[ $origin == wheel ]]; then
    options+=(-DLAMMPS_WHEEL_DIR="$lammps/wheel/site/lammps" -DLAMMPS_{SOURCE,BINARY}_DIR=)
  else
    options+=(-DLAMMPS_WHEEL_DIR= -DLAMMPS_SOURCE_DIR="$lammps/source" -DLAMMPS_BINARY_DIR="$lammps/build")
  fi
  [[ $kokkos != cuda ]] || options+=(-DHALO_CUDA=ON) # the folder may be from before there was an nvcc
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
