"""The source engine must compute as a GPU does, not as the host does. NVIDIA's own compiler is the judge."""

import itertools

import numpy as np
import pytest

from gpukernel.core import settings
from gpukernel.device import open_device

INF, NAN = np.inf, np.nan
REALS = [0, -0.0, 1, -2.5, 3, 683, 2**-14, 0.3, 300, -40000, 3e9, -1e19, 2e38, INF, -INF, NAN]
WORDS = [0, 1, 31, 32, 40, 64, 255, 0x80, 0x7F80FF01, 0x80000000, 0x8000FFFF, 0x89ABCDEF, 2**32 - 1]
WORDS += [2**31 - 1, 0x1000001, 0xFFFF]
MODES, WHOLES = ("rn", "rz", "ru", "rd"), ("int", "uint", "ll", "ull")
# Of the floats x, y and z; the same as doubles, halves and bf16; and the words a, b and c (i and j signed).
EXPRESSIONS = [
    *("a << b", "a >> b", "i >> b", "1ull << b", "(long long)i >> b", "(a << b + 1) - 1", "a << b >> c"),
    *("shifted(a, b)", "__popc(a) - 40", "__ffs(i) - 1", "__ffsll(i) - 1", "__popcll(i) - 70"),
    "__clz(i) - 9",
    *(f"__funnelshift_{way}(a, c, b)" for way in ("l", "r", "lc", "rc")),
    *("__byte_perm(a, b, c)", "__uhadd(a, b)", "__urhadd(a, b)", "__hadd(i, j)", "__mul24(i, j)"),
    *("__dp2a_lo(i, j, 5)", "__dp2a_hi(a, b, c)", "__dp4a(i, j, 5)"),
    *(
        f"__v{name}{parts}(a, b)"
        for name in "add subss addus avgs avgu haddu maxs minu absdiffs cmpeq cmplts setgeu sads".split()
        for parts in (2, 4)
    ),
    *("__vabsdiffu4(a, b)", "__vsadu4(a, b)", "__vsadu2(a, b)", "__vabs4(a)", "__vabsss2(a)", "__vnegss4(a)"),
    *(f"__{real}2{whole}_{mode}({x})" for real, x in (("float", "x"), ("double", "double(x)"), ("half", "h"))
      for whole, mode in zip(WHOLES, MODES, strict=True)),
    *("__half2short_rn(h)", "__half2ushort_rd(h)", "__bfloat162int_rn(p)", "__float2int_rz(x)"),
    *(f"bits({call % mode})" for mode in MODES for call in (
        "__fadd_%s(x, y)", "__fdiv_%s(x, y)", "__fmaf_%s(x, y, z)", "__fsqrt_%s(x)", "__int2float_%s(i)",
        "__ull2float_%s(a * 0x100000001ull)", "__ddiv_%s(x, y)", "__double2float_%s(x / 3.0)")),
    *(f"bits({name}(x, y))" for name in ("fminf", "fmaxf", "min", "max")),
    *("lrintf(x)", "llrint(double(x))", "lroundf(x)", "llround(double(x))", "__tanhf(x) > 0.5f"),
    *("bits(sinpif(rintf(x)))", "bits(cospif(rintf(x)))", "bits(cospi(double(rintf(x)) / 2))"),
    *("bits(__saturatef(x))", "bits(__fdividef(1.f, x * x == x || x > 1e38f ? x : 1.f))"),
    *(f"bits(float({name}({operands})))" for name in ("__hfma", "__hfma_relu", "__hfma_sat")
      for operands in ("h, k, l", "p, q, r")),
    *(f"bits(float({name}(h, k)))" for name in ("__hmax", "__hmin", "__hmax_nan", "__hadd_sat", "__hmul_rn")),
    *(f"__nv_cvt_float_to_fp8(x, __NV_{how}, __NV_{kind})" for how in ("SATFINITE", "NOSAT")
      for kind in ("E4M3", "E5M2")),
]  # fmt: skip
SOURCE = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
__device__ long long bits(double x) { return x != x ? -1 : __double_as_longlong(x); }
__device__ unsigned shifted(unsigned value, unsigned count) { return value <<= count; }
__global__ void values(const float3* reals, const uint3* words, long long* out) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  const float x = reals[at].x, y = reals[at].y, z = reals[at].z;
  const half h = x, k = y, l = z;
  const nv_bfloat16 p = x, q = y, r = z;
  const unsigned a = words[at].x, b = words[at].y, c = words[at].z;
  const int i = a, j = b;
  out += at * %d;
  %s
}
"""


def test_the_source_engine_computes_as_nvidias_compiler_does():
    source = SOURCE % (len(EXPRESSIONS), "\n".join(f"*out++ = {each};" for each in EXPRESSIONS))
    reals = np.float32([*itertools.product(REALS, repeat=3)])
    words = np.uint32([*itertools.product(WORDS, repeat=3)])
    results = []
    for engine in ("source", "ptx"):
        with settings.override(engine=engine):
            device = open_device("cpu", arch="sm_80")
            out = device.empty((len(reals), len(EXPRESSIONS)), np.int64)
            device.kernel(source, "values")(device.array(reals), device.array(words), out, grid=16, block=256)
        results.append(out.numpy())
    ours, theirs = results
    wrong = {
        EXPRESSIONS[
            column
        ]: f"{reals[row]} {words[row]}: {ours[row, column]:#x}, not {theirs[row, column]:#x}"
        for row, column in np.argwhere(ours != theirs)
    }
    assert wrong == {}


# NVIDIA's compiler builds these intrinsics from plain instructions.
VIDEO = {
    "vadd{}.u32.u32.u32": "__vadd{}(a, b)",
    "vadd{}.u32.u32.u32.sat": "__vaddus{}(a, b)",
    "vsub{}.s32.s32.s32.sat": "__vsubss{}(a, b)",
    "vavrg{}.s32.s32.s32": "__vavgs{}(a, b)",
    "vavrg{}.u32.u32.u32": "__vavgu{}(a, b)",
    "vmin{}.s32.s32.s32": "__vmins{}(a, b)",
    "vmax{}.u32.u32.u32": "__vmaxu{}(a, b)",
    "vset{}.s32.s32.le": "__vsetles{}(a, b)",
    "vset{}.u32.u32.ne": "__vsetne{}(a, b)",
}


def test_video_instructions_give_what_their_intrinsics_do():
    forms = {form.format(parts): call.format(parts) for form, call in VIDEO.items() for parts in (2, 4)}
    body = "".join(
        f'asm("{form} %0, %1, %2, %2;" : "=r"(d) : "r"(a), "r"(b)); *out++ = d; *out++ = {call};'
        for form, call in forms.items()
    )
    source = f"""__global__ void k(const uint2* words, unsigned* out) {{
      unsigned a = words[threadIdx.x].x, b = words[threadIdx.x].y, d;
      out += threadIdx.x * {2 * len(forms)}; {body}
    }}"""
    device, words = (
        open_device("cpu", arch="sm_80", engine="ptx"),
        np.uint32([*itertools.product(WORDS, repeat=2)]),
    )
    out = device.empty((len(words), len(forms), 2), np.uint32)
    device.kernel(source, "k")(device.array(words), out, grid=1, block=len(words))
    ours, theirs = out.numpy().T
    assert [form for form, differs in zip(forms, (ours != theirs).any(axis=1), strict=True) if differs] == []


@pytest.mark.parametrize(
    "statement",
    [
        "struct { unsigned low : 9; } bits{1}; bits.low <<= *out; *out = bits.low;",
        "Of<Of<int>> x{{1}}; *out = x.a.a << *out;",
    ],
    ids=["bit-field", "template"],
)
def test_what_only_looks_like_a_plain_shift_still_compiles(statement):
    source = f"template <class T> struct Of {{ T a; }}; __global__ void k(int* out) {{ {statement} }}"
    with settings.override(engine="source"):
        device = open_device("cpu", arch="sm_80")
        device.kernel(source, "k")(out := device.array(np.int32([3])), grid=1, block=1)
    assert out.numpy()[0] == 8
