#!/bin/sh
# Checks a branch without keepgain: its tests in a fresh clone, and both benchmarks under hyperfine.
# Usage, in the study's repository: by_hand.sh main fast
set -eu
repo=$(pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

for side in before after; do
    git clone --quiet --branch "$1" "$repo" $side
    shift
    ln -s "$repo/node_modules" $side/node_modules
done
(cd after && npm test > ../tests.log && grep passing ../tests.log)

# A script runs its loop twice, and times the second. hyperfine times the whole process, so it also gets a copy of
# the script that exits after the first loop. The difference is the loop that the script times.
for script in */benchmarks/encodedecode.js */benchmarks/parseshortmap.js; do
    cp "$script" "${script%.js}-whole.js"
    sed 's/^const start = .*/process.exit()/' "$script" > "${script%.js}-warm-up.js"
done
# The commands take turns, so that a slow spell of the machine hits all of them.
for batch in $(seq 45); do
    hyperfine --shell none --style none --runs 1 --export-csv "batch-$batch.csv" \
        -L side before,after -L part warm-up,whole -L script encodedecode,parseshortmap \
        'node {side}/benchmarks/{script}-{part}.js'
done
cat batch-*.csv | node -e '
const rows = require("fs").readFileSync(0, "utf8").split("\n").map(line => line.split(","))
const times = (side, script, part) => rows
  .filter(row => row[0] === `node ${side}/benchmarks/${script}-${part}.js`)
  .map(row => 1000 * row[1])
let product = 1
for (const script of ["encodedecode", "parseshortmap"]) {
  // The median, over the rounds, of the difference within a round.
  const loop = side => times(side, script, "whole")
    .map((whole, round) => whole - times(side, script, "warm-up")[round])
    .sort((a, b) => a - b)[22]
  console.log(`${script}: ${loop("before").toFixed(0)} ms to ${loop("after").toFixed(0)} ms`)
  product *= loop("after") / loop("before")
}
console.log(`geometric mean: ${(100 - 100 * Math.sqrt(product)).toFixed(1)}% less`)'
