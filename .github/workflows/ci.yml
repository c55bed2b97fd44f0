name: CI

on:
  push:
    branches: [main]
  pull_request:
  # The matrix takes the newest libraries, so it can break with no change here.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # The tests' servers and browser come from Debian's packages.
    container:
      image: python:3.11-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v4
      - run: scripts/check
      - run: scripts/test

  matrix:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    container:
      image: python:3.11-bookworm
      options: --init
    strategy:
      fail-fast: false
      matrix:
        row: [bare, oldest, "3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - run: pip install uv
      - run: scripts/matrix "$ROW"
        env:
          ROW: ${{ matrix.row }}
