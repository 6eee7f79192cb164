#!/usr/bin/env bash
# usage: python.sh run|full
# Keeps a Python environment in the cache. All checkouts share it, so pair_halo itself is not
# installed there: env.sh puts each checkout's own copy on the path.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
lock venv

site_of() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

# install_into ENVIRONMENT REQUIREMENTS [PIP_OPTION]...
install_into() {
  say "Installing the Python packages of $2 into $1"
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check -r "$root/$2" "${@:3}"
}

requirements=requirements.txt
[[ $1 == run ]] || requirements=requirements-dev.txt

if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
  say "Creating a Python environment in $venv"
  python3 -m venv --clear "$venv"
fi

stamp=$venv/$requirements.installed
wanted=$(cat "$root"/requirements*.txt)
[[ -f $stamp && $(<"$stamp") == "$wanted" ]] && exit 0
install_into "$venv" "$requirements"
if [[ $1 != run ]]; then
  # MACE and NequIP need different releases of e3nn. Each gets an environment inside the first,
  # which sees the packages of that one behind its own.
  for package in mace nequip; do
    "$venv/bin/python" -m venv --without-pip "$venv/$package"
    site_of "$venv" >"$(site_of "$venv/$package")/shared.pth"
    install_into "$venv/$package" "requirements-$package.txt"
  done
fi
printf '%s\n' "$wanted" >"$stamp"
