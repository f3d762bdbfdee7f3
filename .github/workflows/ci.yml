name: CI

on:
  push: {branches: [main]}
  pull_request:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions: {contents: read}

jobs:
  test:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    # The scripts install Debian's packages, and some tests need root and network namespaces.
    container: {image: "rust:1.95-bookworm", options: --init --privileged}
    timeout-minutes: 45
    steps:
      # The tests build the last release from the history.
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-node@v4
        with: {node-version: 20}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add rustfmt clippy
      - run: .ci/run

  simulate:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: scripts/simulate nightly
