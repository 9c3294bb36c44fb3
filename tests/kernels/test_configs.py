"""A config that is called valid compiles, and computes the right answer."""

import functools
import random
import re

import pytest

from gpukernel import check_gemm, open_device
from gpukernel.configs import TARGETS, sampling
from gpukernel.device import open_compile_only
from gpukernel.stress.building import problem_for
from gpukernel_kernels import gemm, kernel_for


def sample(arch, count):
    draw = random.Random(arch)
    return [sampling.draw_gemm(draw.choice, sampling.operations(arch), valid=True) for _ in range(count)]


def expected_instruction(config):
    """None where the kernel falls back to plain arithmetic."""
    if config.gfx_arch.startswith("sm_"):
        if config.pipeline == "wgmma":
            return {"fp32": None, "fp64": "mma.sync"}.get(config.dtype_a, "wgmma")
        return None if config.dtype_a in ("fp32", "fp64") else "mma.sync"
    if 4 in (config.warp_m, config.warp_n) or (config.gfx_arch, config.dtype_a[1:]) in (
        ("gfx90a", "p8"),
        ("gfx90a", "f8"),
    ):
        return None
    return "v_mfma" if config.gfx_arch.startswith("gfx9") else "v_wmma"


def check_compiled(config):
    device = open_compile_only(config.gfx_arch)
    kernel, instruction = kernel_for(problem_for(config), device, config), expected_instruction(config)
    found = re.search(r"wgmma|mma\.sync|v_mfma|v_wmma", kernel.assembly)
    assert (found and found[0]) == instruction, config
    assert kernel.resources.shared_memory <= device.info.arch.shared_memory


@pytest.mark.parametrize("arch", TARGETS)
def test_a_sample_compiles_to_matrix_instructions(arch, request):
    if arch.startswith("gfx"):
        request.getfixturevalue("amd_compiler")
    for config in sample(arch, 2):
        check_compiled(config)


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.slow
def test_a_sample_is_right_on_the_emulator(arch):
    for config in sample(arch, 2):
        check_gemm(open_device("cpu", arch=arch), functools.partial(gemm, config=config), problem_for(config))
