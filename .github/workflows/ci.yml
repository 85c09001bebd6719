# Everything here is a script of the repository, so a failure can be repeated on any Debian machine.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  scripts:
    name: ${{ matrix.job.run }}
    runs-on: ubuntu-24.04
    container:
      image: debian:12
      options: --privileged  # Wine and other people's clients run in a network namespace.
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        job:
          - {name: test, run: .ci/run}
          - {name: demo, run: scripts/demo}
          - {name: windows, run: scripts/windows, slow: true}
          - {name: wheel-x86_64, run: scripts/wheel, slow: true}
          - {name: wheel-aarch64, run: scripts/wheel --arch aarch64, slow: true}
          - {name: full, run: scripts/test --full, slow: true}
        on_change:
          - ${{ github.event_name == 'push' || github.event_name == 'pull_request' }}
        exclude:
          - {job: {slow: true}, on_change: true}
    steps:
      - run: apt-get update && apt-get install -y bzip2 ca-certificates ccache curl git zstd
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/skiff/clang-tidy
          key: ${{ matrix.job.name }}-${{ github.sha }}
          restore-keys: ${{ matrix.job.name }}-
      - if: matrix.job.slow
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global safe.directory "$PWD" && ${{ matrix.job.run }}
      - if: matrix.job.slow
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.job.name }}
          path: dist/
          if-no-files-found: ignore
