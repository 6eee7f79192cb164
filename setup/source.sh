# Puts the source of LAMMPS into the cache. Source it after choice.sh.

# fetch_source FOLDER debian|upstream...: tries these in turn. FOLDER/source appears in one rename,
# so it is whole if it exists. Debian's copy lacks lib/kokkos.
fetch_source() {
  local folder=$1 download=$1/download route top
  local suite= debian_sha256= upstream_tag= upstream_sha256=
  [[ ! -d $folder/source ]] || return 0
  mkdir -p "$folder"
  case $release in
    own)
      ln -sfn "$HALO_LAMMPS_SOURCE" "$folder/source"
      return
      ;;
    20250204)
      suite=trixie
      debian_sha256=3671165bd52fad36734e0a9136c5bc5ecb225e03988f8c89aa13366a8b53b1c7
      upstream_tag=patch_4Feb2025
      upstream_sha256=a4cb0a58451d47ac31ee3e1f148d92f445298d6e27f2d06f161b9b4168d79eb1
      ;;
    20250722)
      upstream_tag=stable_22Jul2025_update4
      upstream_sha256=411088d9c03339e025f6a975e0a5741bb9e3f351cc39eda220ab22ac318fe2fb
      ;;
    20260704)
      suite=testing
      debian_sha256=cddbc45a047416bd48a4a0b87f24a5b61b3446982b74d18cafe619c22b17eb62
      upstream_tag=patch_4Jul2026
      upstream_sha256=be9deffba169d140c337fd29570d3f5469332ece7e77280cce998f6caaad5534
      ;;
    20260930)
      upstream_tag=stable_30Sep2026_update1
      upstream_sha256=fbaaba35ff3334b1b7e4f7434aeadbfd4572111a0dfc553dcbf4abf65eb00a49
      ;;
  esac

  for route in "${@:2}"; do
    rm -rf "$download"
    mkdir -p "$download/unpacked"
    "download_from_$route" || continue
    tar -xf "$download"/*.tar.* -C "$download/unpacked" --no-same-owner || continue
    top=$download/unpacked
    [[ -d $top/src ]] || top=$(echo "$top"/*)
    mv "$top" "$folder/source"
    break
  done
  rm -rf "$download"
  [[ -d $folder/source ]]
}

verify_download() {
  [[ $(sha256sum "$download"/*.tar.*) == "$1 "* ]] && return
  say "The download is not the expected file (sha256 $1)"
  return 1
}

download_from_debian() {
  [[ -n $suite ]] || return 1
  say "Downloading the source of LAMMPS $release from Debian $suite"
  from_debian "$download" deb-src "$suite" source --download-only --tar-only lammps &&
    verify_download "$debian_sha256"
}

download_from_upstream() {
  say "Downloading the source of LAMMPS $release from its authors"
  # CMake is the one download tool that is sure to be here.
  cmake -Durl="https://github.com/lammps/lammps/archive/$upstream_tag.tar.gz" \
    -Dfile="$download/lammps.tar.gz" -P "$root/setup/download.cmake" &&
    verify_download "$upstream_sha256"
}
