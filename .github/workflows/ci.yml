name: CI

on:
  push:
    branches: [main]
  pull_request:
  # Nothing is pinned, so the weekly run meets each new release of the SDK and of Python.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

jobs:
  check:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        include:
          - target: lint
          - target: test
          - target: test-sdk
          - { target: test-python, micromamba: true }
          - target: test-frameworks
          - target: test-install
          - { target: test-browser, packages: chromium }
          - { target: test-postgres, packages: postgresql pgbouncer }
          - { target: test-node, node: true }
          - { target: test-stack, node: true, micromamba: true }
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - if: matrix.packages
        run: apt-get update -qq && apt-get install -qq -y ${{ matrix.packages }}
      - if: matrix.node
        uses: actions/setup-node@v4
        with:
          node-version: 20
      - if: matrix.micromamba
        uses: mamba-org/setup-micromamba@v2
      - run: make ${{ matrix.target }}
