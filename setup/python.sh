#!/usr/bin/env bash
# usage: python.sh run|full
# Keeps a Python environment in the cache. All checkouts share it, so pair_halo itself is not
# installed there: env.sh puts each checkout's own copy on the path.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
lock venv

requirements=requirements.txt
[[ $1 == run ]] || requirements=requirements-dev.txt

if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
  say "Creating a Python environment in $venv"
  python3 -m venv --clear "$venv"
fi

stamp=$venv/$requirements.installed
wanted=$(cat "$root"/requirements*.txt)
[[ -f $stamp && $(<"$stamp") == "$wanted" ]] && exit 0
say "Installing the Python packages of $requirements into $venv"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$root/$requirements"
printf '%s\n' "$wanted" >"$stamp"
