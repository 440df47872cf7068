#!/usr/bin/env bash
# The GPU tests and benchmarks in one call. They use random weights, so only the tokenizer of
# SmolLM2-135M-Instruct is downloaded. Run it from the project's root, in its environment.
set -uo pipefail
python -c 'import torch; print(torch.cuda.get_device_name(), torch.__version__)' || exit
status=0
python -m pytest --numprocesses auto --quiet --tb=short -m "not pretrained" \
    tests/{models,scoring,generation,interventions,attribution,evaluation} || status=1
PYTHONPATH="tests:${PYTHONPATH:-}" python benchmarks/gpu.py || status=1
python benchmarks/lesson_memory.py || status=1
exit $status
