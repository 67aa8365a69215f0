name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # Debian has the tools that tests/run installs, and the recorder's tests need the kernel's tracepoints.
    container:
      image: rust:1.95-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - run: git config --global --add safe.directory "$PWD"
      - run: rustup component add clippy rustfmt
      # Ubuntu refuses perf events to ordinary users, and a recorder test that is skipped fails in CI.
      - run: echo 2 > /proc/sys/kernel/perf_event_paranoid
      - run: tests/run

  other-systems:
    strategy:
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup default 1.95
      - run: cargo run --locked -- tasks tests/fixtures/export/kernel.txt

  archive:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: rustup default 1.95
      - run: scripts/archive dist
      - run: target/release/agent report -o site/
      - uses: actions/upload-artifact@v4
        with:
          name: archive
          path: dist
      - uses: actions/upload-pages-artifact@v4
        with:
          path: site

  publish-viewer:
    if: github.ref == 'refs/heads/main'
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4

  publish-archive:
    if: github.ref_type == 'tag'
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: archive
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.tar.gz*
        env:
          GH_TOKEN: ${{ github.token }}
