name: Release

on:
  push: {tags: ["v*"]}

permissions: {contents: read}

jobs:
  build:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 45
    strategy:
      matrix:
        part: [binary x86_64, binary aarch64, chart, libraries]
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-node@v4
        with: {node-version: 20}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: scripts/release check "$GITHUB_REF_NAME"
      - run: scripts/release ${{ matrix.part }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.part }}
          path: target/dist
          if-no-files-found: error

  image:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions: {contents: read, packages: write}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - run: scripts/release image "ghcr.io/$GITHUB_REPOSITORY"

  publish:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions: {contents: write, packages: write}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {pattern: "{binary*,chart,libraries}", path: target/dist, merge-multiple: true}
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - run: scripts/release publish "ghcr.io/$GITHUB_REPOSITORY"
        env: {GH_TOKEN: "${{ github.token }}"}
