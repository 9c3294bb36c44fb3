"""Faulty twins of the attention example: each is one edit of its source.

Public reports of the same kinds of fault, on GitHub:
  a mask's alignment      NVIDIA/cutlass#2336, microsoft/onnxruntime#29050
  a window's edge         huggingface/transformers#41228
  masked tiles and rows   pytorch/pytorch#130014, NVIDIA/TensorRT-LLM#17477, flashinfer-ai/flashinfer#4401
  a finite first maximum  flashinfer-ai/flashinfer#4267
  a wrong maximum         pytorch/pytorch#156379
  keys past the end       FluxML/NNkernels.jl#16
  heads of K and V        PSAL-POSTECH/ONNXim#34, LMCache/LMCache#3092
  the soft cap            sgl-project/sgl-kernel-xpu#491
  sinks                   ROCm/rocm-libraries#12229
  lse in base 2           lightseekorg/tokenspeed#571
  a page's stale slots    vllm-project/vllm#43961
  the block table         ROCm/ATOM#702
"""

import functools
import runpy
from pathlib import Path
from typing import NamedTuple

_EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "attention" / "flash.py"))
flash = _EXAMPLE["flash"]


class Twin(NamedTuple):
    name: str
    old: str
    new: str
    cause: str | None
    cases: tuple = ()  # keywords of attention_cases, as pairs
    check: str = "values"

    @property
    def run(self):
        source = _EXAMPLE["SOURCE"].read_text()
        assert source.count(self.old) == 1, self.name
        # Only fp32 is built, which is much quicker without these headers.
        source = source.replace("#include <cuda_bf16.h>", "").replace("#include <cuda_fp16.h>", "")
        return functools.partial(flash, source=source.replace(self.old, self.new))


CAUSAL, WINDOW, LSE = (("causal", True),), (("causal", True), ("window", 20)), (("lse", True),)
PAGED, CAPPED = (("page_size", 16), ("varlen", True)), (("softcap", 30),)
TWINS = [
    Twin("sees_next_key", "s.right + 1, keys", "s.right + 2, keys", "the mask is off by one", CAUSAL),
    Twin("misses_own_key", "s.right + 1, keys", "s.right, keys", "the mask is off by one", CAUSAL),
    Twin("top_left", "s.top_left ? row", "true ? row", "the mask is aligned wrongly", CAUSAL),
    Twin("wide_window", "diagonal - s.left;", "diagonal - s.left - 1;", "the window is off by one", WINDOW),
    Twin("no_window", "s.left < 0 ? 0", "true ? 0", "the window is ignored", WINDOW),
    Twin("masked_tile", "if (new_top == -INFINITY) continue;", "", "a fully masked tile gives NaN", WINDOW),
    Twin("empty_row", "total > 0 ? 1 / total : 0", "1 / total", "rows with no key are not zero", CAUSAL),
    Twin("head_modulo", "head / s.group", "head % (gridDim.y / s.group)", "heads are mapped wrongly"),
    Twin("first_sequence", ": sequence;", ": 0;", "every sequence uses the first one's K and V"),
    Twin("stale_output", "sum *= rescale", "sum *= 1", "a rescale is missing"),
    Twin("stale_total", "total * rescale", "total", "a rescale is missing"),
    Twin("no_maximum", "fmaxf(top, warp_max(logit))", "0", "the maximum is not subtracted"),
    Twin("zero_maximum", "top = -INFINITY, total", "top = 0, total", "the maximum starts at zero"),
    Twin("base_two", "score * s.scale", "score * s.scale * 0.6931472f", "the scale is wrong"),
    Twin("no_scale", "score * s.scale", "score", "the scale is wrong"),
    Twin("lost_tile", "tile < stop;", "tile + WARP <= stop;", "the last, partial tile of keys is lost"),
    Twin("zero_padding", "logit = -INFINITY;", "logit = 0;", "keys past the end are not masked"),
    Twin("undivided", "sums[i] * share", "sums[i]", "the output is not divided by the sum of the weights"),
    Twin("no_softcap", "if (s.softcap)", "if (false)", "the soft cap is ignored", CAPPED),
    Twin("no_sinks", "if (sinks)", "if (false)", "the sinks are ignored", (("sinks", True),)),
    Twin("lse_base_two", "row] = logarithm", "row] = logarithm * 1.442695f", "lse is in base 2", LSE),
    Twin("lse_no_maximum", "top + logf(total)", "logf(total)", "lse lacks the maximum", LSE),
    Twin(
        "pages_in_order",
        "block_table[sequence * s.pages_each + key / s.page_size]",
        "sequence * s.pages_each + key / s.page_size",
        "the block table is not followed",
        PAGED,
    ),
    Twin(
        "stale_slots",
        "min(stop - tile, WARP)",
        "min((stop + s.page_size - 1) / s.page_size * s.page_size - tile, WARP)",
        "values from outside an input reach the result",
        PAGED,
        "bounds",
    ),
    Twin("neighbours_keys", "first_key + key;", "key;", None, (("varlen", True),)),
    Twin("lost_channel", "channel < HEAD_DIM;", "channel < HEAD_DIM - 1;", None),
]
