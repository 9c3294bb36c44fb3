import json
import re
from pathlib import Path

import numpy as np
import pytest

from gpukernel import open_device
from gpukernel.core import dtypes
from gpukernel.core.errors import DeviceFault

WAVE_SUM = """
#include <hip/hip_runtime.h>
__global__ void wave_sum(int* out, int lanes) {
  int sum = 1;
  for (int offset = lanes / 2; offset; offset /= 2) sum += __shfl_down(sum, offset);
  if (threadIdx.x % warpSize == 0) atomicAdd(out, sum);
}
__global__ void with_32_bit_mask(int* out) { *out = __shfl_sync(0xffffffff, 1, 0); }
"""


@pytest.mark.parametrize(("arch", "total"), [("gfx942", 64), ("gfx1100", 128), ("sm_80", 128)])
def test_a_kernel_that_assumes_32_lanes_is_wrong_on_64(arch, total):
    device = open_device("cpu", arch=arch)
    out = device.array(np.zeros(1, np.int32))
    device.kernel(WAVE_SUM, "wave_sum")(out, 32, grid=1, block=128)
    assert out.numpy()[0] == total


def test_a_mask_for_32_lanes_is_named():
    device = open_device("cpu", arch="gfx90a")
    with pytest.raises(DeviceFault, match=r"lane 32 is not in the mask 0xffffffff .* 64 lanes"):
        device.kernel(WAVE_SUM, "with_32_bit_mask")(device.empty(1, "int32"), grid=1, block=64)


def call_of(arch, instruction):
    """The builtin for an instruction, and the dtype of its inputs."""
    name = instruction.removeprefix("v_")
    dtype = dtypes.resolve(re.search(r"x\d+x\d+_?([a-z]+\d+)", name)[1].replace("iu8", "i8")).name
    if name.startswith("wmma"):
        operands = "true, x, true, y, sums[lane], false" if dtype == "int8" else "x, y, sums[lane]"
        return f"__builtin_amdgcn_{name}_w32{'_gfx12' * (arch == 'gfx1200')}({operands})", dtype
    if arch == "gfx942":  # the instructions were renamed there, and the builtins were not
        name = name.replace("2_f32", "2f32").replace("4_f32", "4f32").replace("_f16", "f16")
        name = name.replace("_bf16", "bf16_1k")
        dtype += "_fnuz" * (dtype in ("fp8", "bf8"))
    return f"__builtin_amdgcn_{name}(x, y, sums[lane], 0, 0, 0)", dtype


@pytest.mark.parametrize("arch", ["gfx908", "gfx90a", "gfx942", "gfx1100", "gfx1200"])
def test_matrix_instructions_have_amds_layouts(shared_data, arch):
    device, random = open_device("cpu", arch=arch), np.random.default_rng(0)
    layouts = json.loads((shared_data / "amd_mma" / "layouts.json").read_text())[arch]
    assert layouts
    for instruction, layout in layouts.items():
        call, dtype = call_of(arch, instruction)
        summed = dtypes.accumulator_of(dtype)
        places = {name: tuple(np.moveaxis(layout[name], -1, 0)) for name in "ABD"}
        a, b, c = (random.integers(-4, 5, [axis.max() + 1 for axis in places[name]]) for name in "ABD")
        x, y = (
            device.array(host[places[name]].astype(dtypes.resolve(dtype).numpy, order="C"))
            for host, name in ((a, "A"), (b, "B"))
        )
        sums = device.array(c[places["D"]].astype(summed.numpy, order="C"))
        sizes = {"WORDS": x.strides[0] // 4, "RESULTS": sums.shape[1], "SUM": summed.cuda_type, "CALL": call}
        device.kernel(Path(__file__).with_name("matrix.hip"), "multiply", defines=sizes)(
            x, y, sums, grid=1, block=len(x)
        )
        np.testing.assert_array_equal(sums.numpy(), (a @ b + c)[places["D"]], err_msg=instruction)
