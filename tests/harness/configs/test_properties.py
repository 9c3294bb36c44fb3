import copy
import dataclasses

import pytest
from hypothesis import find, given, settings

from gpukernel import check_gemm, configs
from gpukernel.cli import main
from gpukernel.configs import KernelConfig, correction, validate_kernel_config
from gpukernel_kernels import gemm
from pytest_gpukernel.strategies import conv_configs, gemm_problems, kernel_configs

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@quick
@given(kernel_configs(valid=True))
def test_valid_configs_are_valid_and_left_alone(config):
    assert validate_kernel_config(config).errors == []
    assert configs.auto_correct_kernel_config(config) == (config, False, [])


@quick
@given(kernel_configs(valid=False))
def test_correction_mends_explains_and_is_idempotent(config):
    before = copy.copy(config)
    assert not validate_kernel_config(config).is_valid
    corrected, was_modified, explanations = configs.auto_correct_kernel_config(config)
    changed = {name for name, value in vars(corrected).items() if value != getattr(config, name)}
    assert was_modified
    assert config == before
    assert validate_kernel_config(corrected).is_valid
    assert {each.partition(":")[0] for each in explanations} == changed
    assert not any(name.startswith(("dtype_a", "dtype_b", "dtype_c", "layout", "gfx")) for name in changed)
    assert configs.auto_correct_kernel_config(corrected)[0] is corrected


@pytest.mark.parametrize("valid", [True, False])
def test_convolutions(valid):
    @quick
    @given(conv_configs(valid=valid))
    def judged(declared):
        assert configs.validate_conv_kernel_config(declared, declared["arch"])[0] == valid
        wild = {**declared, "wave_m": -1, "warp_m": -1}
        for each in configs.expand_conv_declaration_with_arch_filter(wild, declared["arch"]) if valid else ():
            assert configs.validate_conv_kernel_config(each, declared["arch"]) == (True, None)

    judged()


def test_a_fault_in_the_corrector_fails_the_stress_command_and_the_properties(monkeypatch, capsys):
    assert main(["stress", "--seed", "1"]) == 0
    real = correction.nearest
    monkeypatch.setattr(
        correction, "nearest", lambda space, values: {**real(space, values), "tile_m": values["tile_m"]}
    )
    assert main(["stress", "--seed", "1"]) == 1
    assert "gpukernel stress --arch gfx942 --samples 50 --seed 1" in capsys.readouterr().out
    with pytest.raises((AssertionError, Exception), match=r"assert|distinct"):
        test_correction_mends_explains_and_is_idempotent()


def test_a_message_names_the_field_the_rule_and_a_value_that_works():
    config = KernelConfig(tile_m=100)
    result = validate_kernel_config(config)
    assert "tile_m=100" in result.errors[0]
    assert validate_kernel_config(dataclasses.replace(config, **result.suggested_fixes)).is_valid
    assert validate_kernel_config({"tile_m": 100}) == (False, "\n".join(result.errors))
    assert validate_kernel_config(KernelConfig(block_size=7, dtype_acc="fp16")).warnings


@pytest.mark.parametrize("value", [0, -4, 2**70, "128", None, 1.5, True])
def test_bad_values_are_named(value):
    is_valid, text = validate_kernel_config({"tile_n": value})
    assert not is_valid
    assert "tile_n" in text
    assert validate_kernel_config(configs.auto_correct_kernel_config(KernelConfig(tile_n=value))[0]).is_valid


def test_where_no_config_is_valid_correction_says_why():
    with pytest.raises(ValueError, match=r"fp8.*gfx1100|gfx1100.*fp8"):
        configs.auto_correct_kernel_config(KernelConfig("fp8", "fp8", gfx_arch="gfx1100"))


def test_strategies_shrink_to_small_cases():
    problem = find(
        gemm_problems(tile=(16, 16, 16), multiple_of=(1, 2, 4)), lambda p: p.k > 16, settings=quick
    )
    assert (problem.m, problem.n, problem.k) == (1, 2, 20)
    assert find(kernel_configs("gfx942", "fp16"), lambda each: True, settings=quick).tile_m <= 64


@settings(max_examples=15, derandomize=True)
@given(problem=gemm_problems(dtype="fp16", strides=True, alpha_beta=True))
def test_given_works_with_the_device_fixture(device, problem):
    check_gemm(device, gemm, problem)
