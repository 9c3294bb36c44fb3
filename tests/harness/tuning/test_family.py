"""Families of any kernel, checked config by config."""

import numpy as np
import pytest

from gpukernel import KernelCheckError, Unsupported
from gpukernel.tuning import Family, measuring
from gpukernel.tuning.family import problem_of


def inputs(rng, rows, columns):
    return [rng.standard_normal((rows, columns), np.float32)]


def doubled(x):
    return 2 * x


def scale(x, config):
    if config["factor"] > 3:
        raise Unsupported("too large")
    return config["factor"] * x.numpy()


def test_a_reference_family_names_its_wrong_configs(device):
    def family(*factors):
        return Family(scale, {"factor": factors}, reference=doubled, inputs=inputs)

    family(2, 4).check(device, 5, 7)
    with pytest.raises(KernelCheckError, match=r"2 of 4 configs fail. This is \{'factor': 1\}\n  and .*3"):
        family(1, 2, 3, 4).check(device, 5, 7)
    with pytest.raises(Unsupported, match="too large"):
        family(4).check(device, 5, 7)
    with pytest.raises(ValueError, match="inputs take rows x columns, not 5"):
        family(2).check(device, 5)


def test_a_reference_is_checked_before_the_kernel_is_timed(gpu_benchmark):
    given = [np.arange(8, dtype=np.float32)]
    with pytest.raises(KernelCheckError):
        gpu_benchmark(lambda x: 3 * x.numpy(), doubled, given)
    gpu_benchmark(lambda x: 2 * x.numpy(), reference=doubled, inputs=given)
    with pytest.raises(TypeError, match="both a reference and its inputs"):
        gpu_benchmark(lambda x: x, doubled)


@pytest.fixture
def triton():
    return pytest.importorskip("triton")


def test_an_autotune_list_is_checked_config_by_config(device, triton):
    """Triton's own autotuner, around a kernel that computes on the host."""

    def kernel(x, y, factor):
        pass

    def launch(x, y, factor, num_warps, **_):
        if num_warps == 32:
            raise triton.OutOfResources(300_000, 232_448, "shared memory")
        y.copy_from(factor * x.numpy())

    hooked, jitted = [], triton.jit(kernel)
    jitted.run = launch
    configs = [
        triton.Config({"factor": 2}, pre_hook=hooked.append),
        triton.Config({"factor": 2}, num_warps=32),
        triton.Config({"factor": 3}),
        triton.Config({"factor": 5}),
    ]
    prune = {
        "early_config_prune": lambda listed, *_, **__: [each for each in listed if each.kwargs["factor"] < 5]
    }
    tuned = triton.autotune(configs, [], prune_configs_by=prune, do_bench=print)(jitted)
    family = Family(lambda x, y: tuned[(1,)](x, y), tuned, reference=doubled, inputs=inputs)
    problem = problem_of(family, 3, 4)
    task = measuring.Task(problem, family.configs_for(problem, device))
    found = measuring.measure(device, family, task, measuring.Job("", check_only=True))
    assert [each.status for each in found] == ["checked", "unsupported", "wrong", "unsupported"]
    assert hooked and tuned.configs == configs


def test_a_list_of_triton_configs(triton):
    (config,) = Family(scale, [triton.Config({"block": 64}, num_warps=8)]).configs_for(None, None)
    assert (config["block"], config["num_warps"]) == (64, 8)
    with pytest.raises(ValueError, match="give the autotuned kernel"):
        Family(scale, [triton.Config({}, pre_hook=print)]).configs_for(None, None)
