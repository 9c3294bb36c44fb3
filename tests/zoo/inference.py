"""Faulty twins of the kernels in examples/contracts: each is one edit of a source.

Public reports of the same kinds of fault, on GitHub:
  zero points                 ModelCloud/GPTQModel#2350, ModelCloud/GPTQModel#2352, pie-project/pie#491
  the order of nibbles        kekzl/imp#722
  E2M1's zero and subnormal   tile-ai/tilelang#2704
  a scale's bias and range    vllm-project/vllm#47315, 1CatAI/1Cat-vLLM#222
  another expert's factors    flashinfer-ai/flashinfer#3103
  empty experts, padded rows  pytorch/torchtitan#1166, pytorch/torchtitan#1237
  tiles that nobody takes     vllm-project/vllm#49087, Avarok-Cybersecurity/atlas#474
  another activation          EricLBuehler/mistral.rs#1867, NVIDIA/TensorRT-Model-Connect#177
  an epilogue that is skipped ROCm/FlyDSL#404
  up + 1 for up               vllm-project/vllm#42578
"""

import functools
import runpy
from pathlib import Path
from typing import NamedTuple

from gpukernel import KernelCheckError, check_gemm

_EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "contracts" / "inference_gemms.py"))
_PREPARES = {"w4a16": _EXAMPLE["pack_gptq"], "mxfp4": _EXAMPLE["pack_mx"]}


class Twin(NamedTuple):
    kernel: str
    name: str
    old: str
    new: str
    causes: tuple = ()  # that are true of it; one of them must be named

    @property
    def right(self):
        return _EXAMPLE[self.kernel]

    @property
    def prepare(self):
        return _PREPARES.get(self.kernel)

    @property
    def run(self):
        source = (_EXAMPLE["HERE"] / f"{self.kernel}.cu").read_text()
        assert source.count(self.old) == 1, self.name
        return functools.partial(self.right, source=source.replace(self.old, self.new))

    def verdicts(self, device, seed):
        for case in _EXAMPLE[f"{self.kernel.upper()}_CASES"]:
            try:
                check_gemm(device, self.run, case, prepare=self.prepare, seed=seed)
            except KernelCheckError as error:
                yield error


def twins(kernel, *rows):
    return [Twin(kernel, name, old, new, tuple(causes)) for name, old, new, *causes in rows]


ZEROS, SCALES, DECODED = "zero points are misapplied", "scales are misapplied", "weights are decoded wrongly"
GROUP, NEVER, CONFUSED = "rows meet the wrong group", "elements are never written", "gate and up are confused"
OTHER, MISSED, EDGE = "another activation is used", "a K range is missed", "an edge tile"
READS, WRITES = "a read outside the operands", "a write outside the operands"
# One twin to a line reads best.
# ruff: noqa: E501
# fmt: off
TWINS = [
    *twins(
        "w4a16",
        ("zero_plus_one", "(code - zero)", "(code - zero - 1)", ZEROS),
        ("zero_wraps_at_0", "(code - zero)", "(code - ((zero - 1) & 15) - 1)"),
        ("zero_is_8", "(code - zero)", "(code - 8)", ZEROS),
        ("zero_added", "(code - zero)", "(code + zero)", ZEROS),
        ("zero_after_scale", "((code - zero) * scale)", "(code * scale - zero)", ZEROS),
        ("first_zero_for_all", "zeros[group * n + column]", "zeros[column]", ZEROS),
        ("first_scale_for_all", "scales[group * n + column]", "scales[column]", SCALES),
        ("scale_lags", "scales[group * n + column]", "scales[max(group - 1, 0) * n + column]", SCALES),
        ("nibbles_swapped", ">> i % 8 * 4 &", ">> (i % 8 ^ 1) * 4 &", "weights are unpacked in the wrong order"),
        ("awq_order", ">> i % 8 * 4 &", ">> (i % 8 / 2 + i % 2 * 4) * 4 &"),
        ("codes_signed", "(code - zero)", "((code ^ 8) - 8 - zero)", DECODED),
        ("last_word_dropped", "i < k;", "i < k - 8;", MISSED),
    ),
    *twins(
        "mxfp4",
        ("implicit_one_in_subnormals", ": mantissa / 2.0f", ": (2 + mantissa) / 4.0f", DECODED),
        ("subnormal_flushed", ": mantissa / 2.0f", ": 0.0f", DECODED),
        ("bias_of_128", "scale_b[column * blocks + block] - 127", "scale_b[column * blocks + block] - 128", "the result is off by a factor"),
        ("scale_through_fp16", "of_a + of_b)", "of_a + max(of_b, -14))", "very small or large scales are mishandled"),
        ("first_block_for_all", "scale_a[row * blocks + block]", "scale_a[row * blocks]", SCALES),
        ("scale_ignored", "of_a + of_b)", "of_a)", SCALES),
    ),
    *twins(
        "experts",
        ("first_weights_for_all", "weights + size_t(expert) * k * n", "weights", GROUP),
        ("first_bias_for_all", "bias[expert * n + column]", "bias[column]", GROUP),
        ("previous_weights", "size_t(expert) * k * n", "size_t(max(expert - 1, 0)) * k * n", GROUP),
        ("tokens_from_row_0", "tokens[row * k + i]", "tokens[(row - first) * k + i]", "a group's first row is ignored"),
        ("stops_at_an_empty_expert", "if (tile < tiles) break;", "if (!tiles) return;\n if (tile < tiles) break;", NEVER),
        ("partial_tiles_dropped", "first + TILE - 1) / TILE", "first) / TILE", NEVER),
        ("one_row_dropped", "first + TILE - 1) / TILE", "first + TILE - 2) / TILE", NEVER),
        ("spills_into_next_expert", "row >= ends[expert] ||", "row >= ends[groups - 1] ||", "a race between threads"),
        ("padded_rows_written", "row >= ends[expert] || ", "", READS, WRITES, "a write outside C", "a race between threads"),
        ("only_32_experts", "if (expert == groups) return;", "if (expert >= min(groups, 32)) return;", NEVER),
        ("expert_in_a_byte", "size_t(expert) * k * n", "size_t(expert & 255) * k * n"),
        ("weights_stride_is_square", "size_t(expert) * k * n", "size_t(expert) * min(k, n) * n"),
        ("bias_ignored", " + bias[expert * n + column]", "", "the bias is ignored"),
    ),
    *twins(
        "geglu",
        ("swapped", "gelu(gate) * up", "gelu(up) * gate", CONFUSED),
        ("both_activated", "gelu(gate) * up", "gelu(gate) * gelu(up)", CONFUSED),
        ("gate_twice", "width + column, n, k", "column, n, k", CONFUSED),
        ("activated_late", "gelu(gate) * up", "gelu(gate * up)", "the activation comes too late"),
        ("no_activation", "gelu(gate) * up", "gate * up", "the activation is ignored"),
        ("up_plus_one", "gelu(gate) * up", "gelu(gate) * (up + 1)"),
        ("silu", "x / 2 * (1 + erff(x * 0.70710678f))", "x / (1 + expf(-x))", OTHER),
        ("tanh_form", "erff(x * 0.70710678f)", "tanhf(0.79788456f * (x + 0.044715f * x * x * x))", OTHER),
        ("relu", "x / 2 * (1 + erff(x * 0.70710678f))", "fmaxf(x, 0)", OTHER),
        ("root_of_two_dropped", "erff(x * 0.70710678f)", "erff(x)"),
        ("gate_clamped_at_7", "gelu(gate) * up", "gelu(fminf(gate, 7)) * up"),
        ("bias_ignored", "sum + bias[column]", "sum", "the bias is ignored"),
        ("gates_bias_for_both", "sum + bias[column]", "sum + bias[column % (n / 2)]"),
    ),
]
# fmt: on
