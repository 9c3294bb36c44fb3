#!/bin/sh
# Trains the sm_90 models from the sweeps beside this file. docs/predictor.md says how to measure those.
set -eu
cd "$(dirname "$0")"
for name in bf16 fp16 fp8 fp8_h200; do
  gpukernel train "sweeps/sm90_$name.jsonl.gz" --again "sweeps/sm90_$name.again.jsonl.gz" \
    --output "gpukernel_models/gemm_universal_$(echo $name | sed -E 's/^[^_]+/&_sm90/')"
done
