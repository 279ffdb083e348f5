name: Elasticsearch

on: [push, pull_request]

permissions:
  contents: read

jobs:
  cluster-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        major: [8, 9] # docker-compose.yml pins the versions.
    env:
      ES_TEST_MAJOR: ${{ matrix.major }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --constraint constraints.txt --editable ".[dev,stanza]"
      # The ignored tests start clusters of their own without Docker, so .ci/run covers them.
      - run: python -m pytest tests/cluster --ignore tests/cluster/test_cluster_own_servers.py
