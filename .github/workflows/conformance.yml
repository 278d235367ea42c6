name: Conformance

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  conformance:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, device: cpu }
          - { os: macos-15, device: metal }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      # The suite skips a device that is absent. Naming one makes its absence an error.
      METALBOOK_DEVICE: ${{ matrix.device }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: npm ci
      - name: Show why the Apple code did not compile
        if: hashFiles('build/native/apple.node.log') != ''
        run: cat build/native/apple.node.log && exit 1
      - run: node dist/cli/main.js doctor
      - name: Conformance suite
        if: ${{ !cancelled() }}
        run: npx mocha test/conformance
