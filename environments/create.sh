#!/bin/sh
# Build .venvs/NAME from environments/NAME.txt, unless it is up to date.
#
# Usage: [PYTHON=python3.14] environments/create.sh NAME
#
# Packages in environments/NAME.no-deps.txt, if it exists, are installed without their dependencies.
# This project is installed too (editable), except where NAME is "torch" or starts with "peer-".
# On Linux, torch installs about 5 GB of CUDA. So it is installed once, into .venvs/torch, and every
# environment with the line "torch" among its requirements imports it from there.
set -eu

python=${PYTHON:-python3.14}
case $python in /*) ;; */*) python=$PWD/$python ;; esac
cd "$(dirname "$0")/.."

name=${1:-}
case $name in */* | *.*) name= ;; esac
if [ $# -ne 1 ] || [ ! -f "environments/$name.txt" ]; then
    names=$(cd environments && printf '%s\n' *.txt | sed 's/\..*//' | sort -u | xargs)
    echo "Usage: $0 NAME, where NAME is one of: $names" >&2
    exit 2
fi

venv=.venvs/$name
no_deps=environments/$name.no-deps.txt
set -- -r "environments/$name.txt"
case $name in torch | peer-*) project= ;; *) project=. ;; esac
[ -z "$project" ] || set -- "$@" -e "$project"
# AgileRL declares Python < 3.14, but what we use of it runs on 3.14.
[ "$name" != agilerl ] || set -- "$@" --ignore-requires-python

site_packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }
shared=
if [ "$name" != torch ] && grep -qx torch "environments/$name.txt"; then
    PYTHON=$python environments/create.sh torch
    shared=$(site_packages .venvs/torch)
fi

# Everything that the result depends on. A virtual environment cannot move, hence the directory.
inputs=$(
    pwd -P
    "$python" -c 'import sys; print(sys.base_prefix, sys.version)'
    cat "environments/$name.txt"
    [ ! -f "$no_deps" ] || cat "$no_deps"
    [ -z "$project" ] || cat pyproject.toml
)
if [ -x "$venv/bin/python" ] && [ -f "$venv/inputs" ] && [ "$(cat "$venv/inputs")" = "$inputs" ]; then
    exit 0
fi

echo "Building $venv" >&2
install() { "$venv/bin/python" -m pip install --quiet --no-compile "$@"; }
"$python" -m venv --clear "$venv"
[ -z "$shared" ] || printf '%s\n' "$shared" >"$(site_packages "$venv")/shared-torch.pth"
install "$@"
[ ! -f "$no_deps" ] || install --no-deps -r "$no_deps"
printf '%s\n' "$inputs" >"$venv/inputs" # last, so that a failed build is retried
