# Builds every package from a tag, and keeps them as one artifact. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04, target: aarch64-unknown-linux-gnu }
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04, target: aarch64-unknown-linux-musl }
          - { runner: ubuntu-24.04, target: x86_64-pc-windows-gnu }
          - { runner: macos-15, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - name: The tag names the version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: ./.github/actions/toolchains
      - if: contains(matrix.target, 'windows')
        run: sudo apt-get update && sudo apt-get install --yes gcc-mingw-w64-x86-64
      - run: scripts/release ${{ matrix.target }}
      - uses: actions/upload-artifact@v6
        with:
          name: part-${{ matrix.target }}
          path: target/packages

  collect:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: part-*
          path: parts
      # Each part has a copy of the main npm package, and checksums of its own.
      - name: Check each part, and put them together
        run: |
          mkdir packages
          for part in parts/*; do
            (cd "$part" && sha256sum --check SHA256SUMS)
            cp "$part"/toolhaft* packages
          done
          cd packages && sha256sum toolhaft* > SHA256SUMS
      - uses: actions/upload-artifact@v6
        with:
          name: packages
          path: packages
