import inspect

import numpy as np
import pytest

from gpukernel import DeviceError, Unsupported, cdiv, open_device
from gpukernel.frameworks.hosting import triton_on

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
kernels = pytest.importorskip("tests.harness.frameworks.triton_kernels")


def place(device):
    return "cpu" if device.emulated else "cuda"


def test_it_takes_tensors_and_our_arrays(device):
    x, y = torch.arange(200.0, device=place(device)).bfloat16(), device.empty(200, "bf16")
    compiled = kernels.add[(2,)](x, y, 200, 0.5)
    assert torch.equal(torch.from_dlpack(y), (x.float() + 0.5).bfloat16())
    assert compiled.n_regs > 0


def test_every_kind_of_argument_arrives(device):
    out, x = device.empty(1, "fp32"), device.array(np.float32([2000]))
    kernels.arguments[(1,)](out, (x, 30), True, None, 1, 4 << 32, 0.5)
    kernels.arguments[(0,)](out, (x, 31), True, None, 1, 4 << 32, 0.5)
    assert out.numpy() == 2135.5


@pytest.mark.parametrize("reset", [["out"], []])
def test_autotuning_runs_each_config_as_a_card_does(device, reset):
    out = device.array(np.zeros(1, np.int32))
    tuner = kernels.tuned_total(reset_to_zero=reset)
    tuner[lambda config: (cdiv(100, config["block"]),)](device.array(np.ones(100, np.int32)), out, 100)
    assert (out.numpy() == 100) == bool(reset)


def test_an_untimed_choice_is_not_kept_for_a_card(tmp_path):
    tuner, x = kernels.tuned_total(cache_results=True), torch.ones(64, dtype=torch.int32)
    with triton_on(open_device("cpu")), triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(tmp_path)
        tuner[(1,)](x, x.clone(), 64)
    assert tuner.best_config.kwargs == {"block": 32}
    assert not tuner.cache
    assert not list(tmp_path.rglob("*.autotune.json"))


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_descriptors(arch):
    from triton.tools.tensor_descriptor import TensorDescriptor

    x, y = torch.randn(20, 24).half(), torch.zeros(20, 24).half()
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8))
    with triton_on(open_device("cpu", arch=arch)):
        compiled = kernels.doubled_tile[(2,)](TensorDescriptor.from_tensor(x, [16, 32]), y, 20, 24)
    assert torch.equal(y, 2 * x)
    assert ("cp.async.bulk.tensor" in compiled.asm["ptx"]) == (arch == "sm_90")


def test_a_cooperative_grid_runs_together(device):
    flags, out = device.array(np.zeros(3, np.int32)), device.array(np.zeros(2, np.int32))
    kernels.hand_over[(3,)](flags, out, num_warps=1, launch_cooperative_grid=True)
    assert out.numpy().all()


def test_a_stray_access_names_its_line_and_its_tensor():
    lines, first = inspect.getsourcelines(kernels.add.fn)
    with triton_on(open_device("cpu")), pytest.raises(DeviceError) as caught:
        kernels.add[(2,)](torch.zeros(200), torch.zeros(256), 200, 1.0, masked=False)
    assert f"triton_kernels.py:{first + len(lines) - 1}" in str(caught.value)
    assert "past the end of x" in str(caught.value)


def test_amd_is_a_skip_on_the_emulator():
    with triton_on(open_device("cpu", arch="gfx942")), pytest.raises(Unsupported, match="gfx942"):
        kernels.add[(1,)](torch.zeros(1), torch.zeros(1), 1, 1.0)
