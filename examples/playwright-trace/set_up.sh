#!/bin/sh
# Makes the study in a new folder, with the skill that playwright-core ships on npm.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir "${1:?Give a folder to create}" "$1/playwright-trace"
cd "$1"
package=$(npm pack --silent playwright-core@1.59.1)
tar -xzOf "$package" package/lib/tools/trace/SKILL.md > playwright-trace/SKILL.md
rm "$package"
cp "$example/keepgain.toml" "$example/keepgain.plan.json" .
