# Prepares a LAMMPS build with KOKKOS: each function adds to the CMake `options`. Source it after
# source.sh.

# Status 3 tells ./run that it may go on without KOKKOS.
cannot_have_kokkos() {
  [[ ${HALO_KOKKOS:-auto} == auto ]] || die "$*"
  say "Going on without halo/kk, since $*"
  exit 3
}

prepare_kokkos_for_gpu() {
  local capability bundled=$lammps/source/lib/kokkos architecture version cuda
  capability=$(gpu_capability)
  cuda=$(cuda_release)
  if [[ -z $capability || $cuda == 0 ]] && [[ -f $stamp ]]; then exit 0; fi # built on another node
  [[ -n $capability ]] && ((cuda >= 1201)) ||
    cannot_have_kokkos "KOKKOS for CUDA needs nvcc 12.1 or newer, and a GPU of compute capability 8.0 or more"
  fetch_source "$lammps" upstream ||
    cannot_have_kokkos "LAMMPS $release could not be downloaded; name a source folder in HALO_LAMMPS_SOURCE"
  [[ -x $bundled/bin/nvcc_wrapper ]] ||
    cannot_have_kokkos "the LAMMPS source has no lib/kokkos; name one that has in HALO_LAMMPS_SOURCE"

  architecture=$(grep -oEm1 "\b(AMPERE|ADA|HOPPER|BLACKWELL|RUBIN)$capability\b" \
    "$bundled/cmake/kokkos_arch.cmake" | sed -n 1p) ||
    cannot_have_kokkos "the Kokkos in this LAMMPS does not know compute capability $capability; use a newer LAMMPS"
  version=$(awk -F'[ )]' 'tolower($1) ~ /^set\(kokkos_version_(major|minor)$/ { v = v * 100 + $2 }
    END { print v }' "$bundled/CMakeLists.txt")
  ((version >= 407 || cuda < 1300)) ||
    cannot_have_kokkos "the Kokkos in this LAMMPS is older than 4.7 and does not compile with CUDA 13; use a newer LAMMPS"
  ((version < 500 || cuda >= 1202)) ||
    cannot_have_kokkos "the Kokkos in this LAMMPS needs CUDA 12.2 or newer"

  options+=(-DPKG_{KOKKOS,PHONON,COLVARS}=on -DKokkos_{ENABLE_CUDA,ENABLE_SERIAL,"ARCH_$architecture"}=on
    -DKokkos_ENABLE_DEPRECATION_WARNINGS=off -DFFT_KOKKOS=CUFFT
    -DCMAKE_CXX_COMPILER="$bundled/bin/nvcc_wrapper")
  launcher=
  duration="3 hours"
}

# Most of a KOKKOS build is styles that no test uses, and LAMMPS leaves out a style whose header is
# missing. So this build gets a tree of links to the source, without those headers.
link_source_for_tests() {
  local plain=${lammps%-kokkos-host} tree=$lammps/unfinished header
  local used='^(pair_(hybrid.*|sw|zbl)|fix_(nve|nvt|npt|nh.*|langevin|minimize|property_atom)|compute_temp|pair|pppm)_kokkos\.h$'
  [[ ! -f $lammps/source/used || $(<"$lammps/source/used") != "$used" ]] || return 0
  (lock "${plain##*/}" && require_source "$plain")
  rm -rf "$tree" "$lammps/source" "$stamp"
  mkdir -p "$tree"
  cp -as "$(cd "$plain/source" && pwd -P)"/* "$tree"
  for header in "$tree"/src/KOKKOS/{pair,bond,angle,dihedral,improper,fix,compute,pppm}_*kokkos.h; do
    [[ ${header##*/} =~ $used ]] || rm -f "$header"
  done
  echo "$used" >"$tree/used"
  mv "$tree" "$lammps/source"
}

# Debian's source of LAMMPS has no Kokkos, but Debian unstable has one for each release.
unpack_kokkos_from_debian() {
  local download=$lammps/download packages package libraries
  [[ ! -d $lammps/kokkos ]] || return 0
  case $release in
    20250204) packages=(libtrilinos-kokkos-{dev,16.1}) ;;
    *) packages=(libkokkos{-dev,5.2}) ;;
  esac
  say "Downloading Kokkos from Debian unstable: ${packages[*]}"
  rm -rf "$download"
  from_debian "$download" deb sid download "${packages[@]}" ||
    die "could not download ${packages[*]}; name a LAMMPS source with lib/kokkos in HALO_LAMMPS_SOURCE"
  for package in "$download"/*.deb; do dpkg-deb --extract "$package" "$download/unpacked"; done
  libraries=$(echo "$download"/unpacked/usr/lib/*)
  # Its CMake files name /usr, and two libraries without code that the package leaves out.
  sed -i 's|"/usr/include/kokkos"|"${_IMPORT_PREFIX}/include/kokkos"|' \
    "$libraries/cmake/Kokkos/KokkosTargets.cmake"
  for package in algorithms simd; do ar rc "$libraries/libkokkos$package.a"; done
  "$root/setup/python.sh" full
  "$venv/bin/python" "$root/setup/older_runtime.py" "$libraries/libkokkoscore.so"
  mv "$download/unpacked/usr" "$lammps/kokkos"
  rm -rf "$download"
}

prepare_kokkos_for_tests() {
  link_source_for_tests
  options+=(-DPKG_KOKKOS=on)
  if [[ ! -d $lammps/source/lib/kokkos ]]; then
    unpack_kokkos_from_debian
    options+=(-DEXTERNAL_KOKKOS=on -DKokkos_DIR="$(echo "$lammps"/kokkos/lib/*/cmake/Kokkos)")
  fi
  flags=${HALO_LAMMPS_FLAGS:--O1}
}
