#!/bin/sh
# Makes the study's repository in a new folder, from the airline tweets and the openai SDK on PyPI.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
tweets=${2:?Give a folder to create, and the path of Tweets.csv}
mkdir "$1"
python "$example/sample.py" "$tweets" 0 200 > "$1/tweets.csv"
cd "$1"
cp "$example/app.py" "$example/keepgain.toml" .
printf '.venv\n__pycache__\n' > .gitignore
python -m venv .venv
.venv/bin/python -m pip install --quiet openai==1.55.3
git init --quiet --initial-branch main
git add --all
git -c user.name=keepgain -c user.email=keepgain@localhost commit --quiet -m "Sort tweets in two calls"
