import subprocess

import numpy as np
import pytest

from gpukernel import CompileError, LaunchError, Stream, jit
from gpukernel.compiler.nvidia import install
from pytest_gpukernel import Capture

PRINTED = (
    ("lhs", "fp8"),
    ("rhs", "fp8"),
    ("scale", np.float32),
    ("out", "bf16"),
    ("flag", bool),
    ("stream", Stream),
)


@pytest.fixture
def printer(device):
    values = [name if name == "flag" else f"reinterpret_cast<uint64_t>({name})" for name, _ in PRINTED]
    body = "".join(f"std::cout << {value} << std::endl;\n" for value in values)
    return jit.build("printer", PRINTED, jit.generate((), PRINTED, body))


@pytest.fixture
def arrays(device):
    return [device.empty(1, dtype) for _, dtype in PRINTED[:4]]


def test_the_body_sees_its_arguments(device, printer, arrays):
    stream = device.stream()
    with Capture() as capture:
        assert printer(*arrays, True, stream) == 0
    expected = [*(array.ptr for array in arrays), 1, stream.handle]
    assert capture.capture() == "".join(f"{value}\n" for value in expected)


def test_a_wrong_count_or_type_is_refused(device, printer, arrays):
    with pytest.raises(LaunchError, match="takes 6 arguments, not 5"):
        printer(*arrays, True)
    with pytest.raises(LaunchError, match="lhs must be of fp8, not of bf8"):
        printer(device.empty(1, "bf8"), *arrays[1:], True, None)
    with pytest.raises(LaunchError, match="out must be an array"):
        printer(*arrays[:3], np.zeros(1), True, None)
    with pytest.raises(LaunchError, match="flag"):
        printer(*arrays, 0.5, None)


def test_a_header_from_another_folder_launches_a_kernel(device, tmp_path):
    (tmp_path / "fill.cuh").write_text(
        "__global__ void fill(int* x, float value) { x[threadIdx.x] = value; }"
    )
    arg_defs = (("x", "int32"), ("n", int), ("value", float))
    code = jit.generate(('"fill.cuh"',), arg_defs, "fill<<<1, n>>>(x, value);\n__return_code = n + 1;")
    x = device.array(np.zeros(4, np.int32))
    assert jit.build("fill", arg_defs, code, include_dirs=[tmp_path])(x, 3, 7.0) == 4
    assert x.numpy().tolist() == [7, 7, 7, 0]


def test_an_error_has_its_line_in_the_body(device):
    with pytest.raises(CompileError, match=r"<body>[(:]2\b.*missing"):
        jit.build("broken", (), jit.generate((), (), "int x = 0;\nx = missing;"))


@pytest.mark.parametrize(
    ("includes", "arg_defs", "error", "words"),
    [
        ("<cuda.h>", (), TypeError, "must be a tuple"),
        (("<cuda.h",), (), ValueError, "not a header"),
        ((), ("x", int), TypeError, "pairs"),
        ((), (("two words", int),), ValueError, "not a C"),
        ((), (("x", int), ("x", float)), ValueError, "twice"),
        ((), (("x", str),), TypeError, "type of x"),
    ],
)
def test_bad_definitions_name_their_cause(includes, arg_defs, error, words):
    with pytest.raises(error, match=words):
        jit.generate(includes, arg_defs, "")


@pytest.mark.skipif(not install.nvcc(), reason="nvcc is not installed")
def test_the_compiler_is_reported_as_it_reports_itself():
    path, version = jit.get_nvcc_compiler()
    assert f"release {version}," in subprocess.check_output([path, "--version"], text=True)
