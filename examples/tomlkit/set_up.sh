#!/bin/sh
# Makes the study's repository in a new folder, from tomlkit's source release on PyPI. It needs Python 3.11 or later.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir "${1:?Give a folder to create}"
cd "$1"

python3 -m venv .venv
.venv/bin/pip download --quiet --no-deps --no-binary tomlkit --dest .venv tomlkit==0.15.3
tar -xzf .venv/tomlkit-0.15.3.tar.gz --strip-components 1
.venv/bin/pip install --quiet --editable . pytest pyyaml

printf '%s\n' .venv/ __pycache__/ .pytest_cache/ > .gitignore
git init --quiet --initial-branch main
git add --all
git -c user.name=keepgain -c user.email=keepgain@localhost commit --quiet -m "tomlkit 0.15.3"
cp -R "$example/keepgain-bench" "$example/keepgain.toml" .
