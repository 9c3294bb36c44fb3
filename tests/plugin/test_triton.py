from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("triton")), reason="needs torch and Triton"
)

SUITE = """
import pytest, torch, triton, triton.language as tl

@triton.jit
def double(x, size: tl.constexpr):
    tl.store(x + tl.arange(0, size), 2 * tl.load(x + tl.arange(0, size)))
"""


def test_a_compile_only_job_compiles_for_each_target(project):
    project.makepyfile(
        SUITE
        + """
@pytest.mark.parametrize("size", [4, 3])
def test_it(device, size):
    x = torch.from_dlpack(device.empty(size, "fp32")).fill_(1)
    double[(1,)](x, size)
    assert x.sum() == 2 * size
"""
    )
    result = project.run_pytest("--gpukernel-compile-only", "--gpukernel-arch=sm_90,gfx942")
    result.stdout.fnmatch_lines(["*must be a power of 2*", "*2 failed*2 compiled*"])


def test_a_suite_that_expects_a_card_runs_unedited(project):
    project.makeconftest(
        """
import torch, triton
from torch import empty

assert torch.cuda.get_device_capability() == (9, 0) and empty(1, device="cuda").is_cuda
assert triton.runtime.driver.active.get_current_target().arch == 90
torch.zeros = lambda *_: "the suite's own"
"""
    )
    project.makepyfile(
        SUITE
        + """
SMS = torch.cuda.get_device_properties("cuda").multi_processor_count

@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a card")
@pytest.mark.parametrize("factor", [2, 3])
def test_it(factor):
    torch.manual_seed(0)
    assert torch.zeros(1) == "the suite's own"
    x = torch.randn(4, device="cuda", generator=torch.Generator("cuda"))
    y = (x + torch.tensor([0.0], pin_memory=True)).pin_memory().cuda().to("cuda:0")
    assert y.is_cuda and SMS and torch.cuda.get_device_capability() == (9, 0)
    assert y.device == triton.runtime.driver.active.get_active_torch_device()
    assert y.device == torch.device("cuda", y.get_device())
    assert torch.nn.Linear(2, 2).to(y.device).weight.device == y.device != y.to("meta").device
    with torch.cuda.device(y.device):
        torch.compile(lambda y: double[(1,)](y, len(torch.arange(4))), fullgraph=True)(y)
    torch.cuda.synchronize()
    torch.testing.assert_close(y, factor * x)
"""
    )
    result = project.run_pytest("--gpukernel-triton", "--gpukernel-arch=sm_90")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*Tensor-likes are not close*", "2 tests emulated*"])


def test_code_that_asks_torch_for_a_card_is_told_the_flag(project):
    project.makepyfile("import torch\n\ndef test_it(device):\n    torch.cuda.get_device_name(99)")
    result = project.run_pytest("--gpukernel-backend=cpu")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*With --gpukernel-triton, the imitated one answers."])


def test_autocast_gives_a_cards_types(project):
    project.makepyfile(
        """
import pytest, torch

class Doubled(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
    def forward(context, x):
        return 2 * x

@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_it(dtype):
    x = torch.ones(4, 4, device="cuda", requires_grad=True)
    with torch.autocast("cuda", dtype):
        y = x @ x
        assert torch.is_autocast_enabled("cuda") and y.dtype == torch.mv(x, x[0]).dtype == dtype
        wide = y.softmax(1), y.sum(), torch.layer_norm(y, [4], x[0]), Doubled.apply(y)
        assert {each.dtype for each in wide} == {torch.float32}
        with torch.autocast("cuda", enabled=False):
            assert (x @ x).dtype == torch.float32
        assert y.sum(dtype=dtype).dtype == dtype
    assert y.softmax(1).dtype == dtype and (x @ x).dtype == torch.float32
    assert (torch.autograd.grad(wide[1], x)[0] == 8).all()
"""
    )
    project.run_pytest("--gpukernel-triton", "--gpukernel-backend=cpu").assert_outcomes(passed=2)
