"""A variable that was never set holds garbage, though the compiler would give it a convenient value."""

import numpy as np
import pytest

from gpukernel import CompileError, open_device
from gpukernel.core import settings

KERNEL = """
struct Counter {{ int count; __device__ Counter() : count(7) {{}} }};
template <class T> __global__ void k(float* out, int sets) {{
  {body}
}}"""


def result(body, sets):
    with settings.override(engine="ptx"):
        device = open_device("cpu", arch="sm_80")
        out = device.empty(1, np.float32)
        device.kernel(KERNEL.format(body=body), "k<float>")(out, sets, grid=1, block=1)
        return out.numpy()[0]


@pytest.mark.parametrize(
    "body",
    [
        "float sum; if (sets) sum = 7; *out = sum;",
        "T first = fmaxf(1, sets), sum /* later; */; if (sets) sum = 7; *out = sum * first;",
        "unsigned long long sums[2][2]; if (sets) sums[1][1] = 7; *out = sums[1][1];",
        "for (int i = 0; i < 2; ++i) { float4 v; if (sets) v.w = 7; *out = v.w; }",
    ],
)
def test_a_variable_that_only_some_paths_set(body):
    assert result(body, 1) == 7
    assert abs(result(body, 0)) > 1e9


@pytest.mark.parametrize(
    "body",
    [
        "Counter counter; *out = counter.count;",
        "struct Pair { float x; }; Pair pair{7}; *out = pair.x;",
        "float seven = 7, other = fmaxf(seven, 0); *out = other + seven - 7;",
        "__shared__ float seven; seven = 7; goto done; done: *out = seven;",
        "\n#if 1\n{\n#else\nunion {\n#endif\n float x; x = 7; *out = x; }",
    ],
)
def test_what_has_a_value_keeps_it(body):
    assert result(body, 0) == 7


def test_an_error_quotes_the_line_as_it_was_written():
    with pytest.raises(CompileError, match="float sum; nothing") as caught:
        result("float sum; nothing = sum;", 0)
    assert "memset" not in caught.value.log
