name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/toolchains
      - uses: mamba-org/setup-micromamba@v3
      - name: Allow the user namespaces that bubblewrap needs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # Some tests act as other users. That takes root, and those users must be able to reach the checkout.
      - run: chmod o+x "$HOME"
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/toolchains
      - run: scripts/build packages
      - run: cargo test --locked -p toolhaft -p toolhaft-ffi
      - name: Seatbelt passes its trial
        run: target/packages/toolhaft doctor --sandbox-backend seatbelt | grep 'Sandbox. seatbelt'
      # The other suites watch processes and system calls in ways that only Linux has.
      - run: >
          .venv/bin/pytest -rs --numprocesses 3 tests/test_scenarios.py tests/files/test_file_{spellings,undo,locking}.py
          tests/shell/test_shell_{events,lifetime,logs,plans,refusals}.py tests/mcp_server/test_mcp_sdk_clients.py

  # Windows gets the very packages that a release would have, and those are built on Linux.
  windows-build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/toolchains
      - run: sudo apt-get update && sudo apt-get install --yes gcc-mingw-w64-x86-64
      - run: scripts/build tools
      - run: scripts/release x86_64-pc-windows-gnu
      - run: tests/windows/stage "$RUNNER_TEMP/stage"
      - uses: actions/upload-artifact@v6
        with:
          name: windows-stage
          path: ${{ runner.temp }}/stage
          include-hidden-files: true

  windows:
    needs: windows-build
    runs-on: windows-2025
    timeout-minutes: 60
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/download-artifact@v7
        with:
          name: windows-stage
      - run: python run-tests.py --numprocesses 3
        env:
          PYTHONUTF8: 1
