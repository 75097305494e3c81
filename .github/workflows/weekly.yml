# The guard relies on some private behaviour of Dagster. This finds a release that changes it
# before users do, and runs the tests that are too slow for every commit.
name: Weekly
on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  newest-dagster:
    name: make ${{ matrix.target }} on the newest Dagster
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        target: [test, exhaustive]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/stores
      # The runner's image already has PostgreSQL and Chrome. If it loses one, its tests fail.
      - name: Install the pinned versions
        run: make .venv/.installed-dev
      # This goes past the upper bound in pyproject.toml, to show whether that can be raised.
      - name: Upgrade Dagster and its libraries
        run: |
          .venv/bin/pip list --format freeze --exclude-editable | grep -o '^dagster[^=]*' |
            xargs .venv/bin/pip install --upgrade
          .venv/bin/dagster --version
      - run: make ${{ matrix.target }}
