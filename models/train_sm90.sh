#!/bin/sh
# Trains the three sm_90 models from the sweeps beside this file. docs/predictor.md says how to measure those.
set -eu
cd "$(dirname "$0")"
for dtype in bf16 fp16 fp8; do
  gpukernel train $(ls sweeps/sm90_$dtype.* | grep -v again) --again "sweeps/sm90_$dtype.again.jsonl.gz" \
    --output "gpukernel_models/gemm_universal_${dtype}_sm90"
done
