"""Hypothesis draws configs and problems, and shrinks a failure to a small one."""

from functools import partial

from blocked import SPACE, build, family, run
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukernel import check_gemm
from pytest_gpukernel.strategies import gemm_problems

configs = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in SPACE.items()})


@settings(max_examples=20)
@given(config=configs, problem=gemm_problems(layout="rrr", tile=(32, 32, 8)))
def test_any_config(device, config, problem):
    check_gemm(device, partial(run, config=config), problem)


def test_every_config_fits_the_registers(device):
    kernels = [build(device, config) for config in family.configs_for(None, device)]
    assert not any(kernel.resources.spills for kernel in kernels)
