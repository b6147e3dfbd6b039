#!/bin/sh
# Makes the study's repository in a new folder: autograd's example network from PyPI, and Fashion-MNIST from Debian.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir "${1:?Give a folder to create}"
cd "$1"
sources=$(mktemp -d)
trap 'rm -rf "$sources"' EXIT

python3 -m venv .venv
.venv/bin/pip install --quiet autograd==1.9.1 scipy matplotlib
.venv/bin/pip download --quiet --no-deps --no-binary autograd --dest "$sources" autograd==1.9.1
tar -xzf "$sources"/autograd-*.tar.gz -C "$sources" --strip-components 1
cp "$sources/examples/neural_net.py" "$sources/examples/data.py" "$sources/examples/data_mnist.py" .

# The files are named as MNIST's are, so the script reads them and downloads nothing.
(cd "$sources" && apt-get download -qq dataset-fashion-mnist && dpkg -x dataset-fashion-mnist*.deb debian)
mkdir data
cp "$sources"/debian/usr/share/datasets/fashion-mnist/*.gz data/

.venv/bin/python "$example/add_time_limit.py" neural_net.py
cp "$example/keepgain.toml" .
printf '.venv/\ndata/\n__pycache__/\n' > .gitignore
git init --quiet --initial-branch main
git add --all
git -c user.name=keepgain -c user.email=keepgain@localhost commit --quiet -m "Train autograd's example for 20 seconds"
