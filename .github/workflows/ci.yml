name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  keepgain:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      # Ubuntu's AppArmor denies bubblewrap the user namespaces that it needs.
      - name: Install the sandbox
        run: |
          sudo apt-get update --quiet
          sudo apt-get install --yes --quiet bubblewrap
          sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
          bwrap --ro-bind / / --unshare-all true
      # The runner's image has Node, Cargo, Go and CMake.
      - name: Install the profiler for native code
        run: |
          sudo apt-get install --yes --quiet binutils "linux-tools-$(uname -r)"
          sudo sysctl kernel.perf_event_paranoid=2
      - run: make lint test test-toolchains
  evalctl:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 15
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Build, and install without keepgain's dependencies
        run: python -m pip install --no-deps . && evalctl --version
      - run: python -m pip install hypothesis mypy pytest ruff
      - run: ruff format --check src/evalctl && ruff check src/evalctl
      # The project's settings load pydantic's plugin, which evalctl does without.
      - run: mypy --config-file= --strict src/evalctl
      - run: pytest -q -m "" tests/trial/test_evalctl_input.py tests/trial/test_evalctl_state.py
      - run: python benchmarks/evalctl_start.py
