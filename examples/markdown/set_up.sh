#!/bin/sh
# Makes the study's repository in a new folder, from source releases on PyPI. The library's tests need PyYAML.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir "${1:?Give a folder to create}"
cd "$1"
sources=$(mktemp -d)
trap 'rm -rf "$sources"' EXIT

for release in markdown==3.11.4 mkdocs==1.6.1 starlette==0.47.3 typer==0.16.1 pydantic==2.11.7; do
    name=${release%==*}
    python -m pip download --quiet --no-deps --no-binary "$name" --dest "$sources" "$release"
    mkdir "$sources/$name"
    tar -xzf "$sources/$name"-*.tar.gz -C "$sources/$name" --strip-components 1
done
cp -R "$sources/markdown/." .

gather() {
    set_name=$1; shift
    mkdir -p "bench/$set_name"
    for name; do
        (cd "$sources" && find "$name" -type f -name '*.md' -size +2 -size -100k ! -path '*/tests/*') \
            | while read -r path; do
            cp "$sources/$path" "bench/$set_name/$(echo "$path" | tr / -)"
        done
    done
}
gather tuning markdown
gather held-out mkdocs starlette typer pydantic

cp "$example/bench.py" "$example/same_output.py" bench/
cp "$example/keepgain.toml" .
echo __pycache__/ > .gitignore
python bench/bench.py bench/tuning --record
python bench/bench.py bench/held-out --record
git init --quiet --initial-branch main
git add --all
git -c user.name=keepgain -c user.email=keepgain@localhost commit --quiet -m "Python-Markdown 3.11.4, with a benchmark"
