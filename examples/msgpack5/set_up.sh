#!/bin/sh
# Makes the study's repository in a new folder, from msgpack5's releases on npm.
# `main` is 6.0.1. The branch `later` has 6.0.2 on top of it, for moving main during a run.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir "${1:?Give a folder to create}"
cd "$1"
downloads=$(mktemp -d)
trap 'rm -rf "$downloads"' EXIT

commit_release() {
    npm pack --silent --pack-destination "$downloads" "msgpack5@$1" > /dev/null
    tar -xzmf "$downloads/msgpack5-$1.tgz" --strip-components 1
    for script in benchmarks/encodedecode.js benchmarks/parseshortmap.js; do
        sed 's/^const max = .*/const max = 25000/' "$script" > "$downloads/script"
        cp "$downloads/script" "$script"
    done
    git add --all
    git -c user.name=keepgain -c user.email=keepgain@localhost commit --quiet -m "msgpack5 $1"
}

git init --quiet --initial-branch main
printf 'node_modules\npackage-lock.json\n' > .gitignore
mkdir benchmarks
cp "$example/outputs.js" benchmarks/
cp "$example/keepgain.toml" .
commit_release 6.0.1
git switch --quiet --create later
commit_release 6.0.2
git switch --quiet main
npm install --ignore-scripts --no-audit --no-fund --silent
