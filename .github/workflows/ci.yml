name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-22.04 # later images keep bubblewrap from making user namespaces
    timeout-minutes: 40
    env:
      UV_TORCH_BACKEND: cpu # spares the CUDA build
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: smollm2-135m
      - run: .ci/run
