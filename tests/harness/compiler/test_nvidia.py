import pytest

from gpukernel import CompileError
from gpukernel.compiler.nvidia import install, nvcc, nvrtc
from gpukernel.device import open_compile_only

pytestmark = pytest.mark.skipif(not nvrtc.identity(), reason="NVRTC is not installed")
needs_nvcc = pytest.mark.skipif(not install.nvcc(), reason="nvcc is not installed")

SCALE = "__global__ void scale(int n, float by, float* x) { if (threadIdx.x < n) x[threadIdx.x] *= by; }\n"


@pytest.fixture
def hopper():
    return open_compile_only("sm_90")


@pytest.fixture
def no_nvcc(monkeypatch):
    monkeypatch.setattr(install, "nvcc", lambda arch=None: None)


def test_hopper_code_is_built_for_its_own_instructions(hopper):
    assert ".target sm_90a" in hopper.kernel(SCALE, "scale").assembly


def test_habitual_headers_need_no_nvcc(hopper, no_nvcc):
    headers = ["stdint.h", "cstdint", "stdio.h", "math.h", "float.h", "assert.h", "cuda_runtime.h"]
    includes = "".join(f"#include <{name}>\n" for name in headers)
    kernel = hopper.kernel(includes + "__global__ void top(uint8_t* a, float* b) { *b = FLT_MAX; }", "top")
    assert "2139095039" in kernel.assembly or "7F7FFFFF" in kernel.assembly


@needs_nvcc
def test_host_code_goes_to_nvcc_unasked(hopper):
    source = f"#include <cstdlib>\n{SCALE}int main() {{ scale<<<1, 1>>>(0, 1, nullptr); exit(0); }}"
    assert hopper.kernel(source, "scale").resources.registers > 0


def test_host_code_without_nvcc_names_the_extra(hopper, no_nvcc):
    with pytest.raises(CompileError, match=r"pytest-gpukernel\[nvcc\]"):
        hopper.kernel(f"#include <vector>\n{SCALE}", "scale")


@pytest.mark.parametrize("compiler", ["NVRTC", pytest.param("nvcc", marks=needs_nvcc)])
def test_an_error_has_the_users_file_and_line(hopper, tmp_path, request, compiler):
    if compiler == "NVRTC":
        request.getfixturevalue("no_nvcc")
    path = tmp_path / "my kernel.cu"
    path.write_text("\n\n__global__ void broken(int* out) { *out = missing; }\n")
    with pytest.raises(CompileError, match=rf"(?s){compiler} could not.*my kernel\.cu\(3\).*missing"):
        hopper.kernel(path, "broken", defines={"A": 1}, prelude="// two\n// lines")


def test_a_wrong_name_lists_the_kernels(hopper, no_nvcc):
    with pytest.raises(CompileError, match="no single kernel named 'scal'; it declares scale"):
        hopper.kernel(SCALE, "scal")


def test_resources_and_assembly_are_of_the_one_kernel(hopper):
    source = """
    template <int N> __global__ void staged(float* x) {
      __shared__ float tile[N];
      tile[threadIdx.x] = x[threadIdx.x];
      __syncthreads();
      x[threadIdx.x] = tile[N - 1 - threadIdx.x];
    }
    __global__ void other(int* x) { atomicAdd(x, 1); }
    """
    kernel = hopper.kernel(source, "staged<96>")
    assert (kernel.resources.shared_memory, kernel.resources.spills) == (384, 0)
    assert "bar.sync" in kernel.assembly
    assert "atom" not in kernel.assembly


def test_spills_are_counted(hopper):
    source = """
    __global__ void crowded(float* x, int rounds) {
      float v[64];
      x += 64 * threadIdx.x;
      for (int i = 0; i < 64; ++i) v[i] = x[i];
      while (rounds--) for (int i = 0; i < 64; ++i) v[i] *= v[(i + 1) % 64];
      for (int i = 0; i < 64; ++i) x[i] = v[i];
    }"""
    resources = hopper.kernel(source, "crowded", flags=["--maxrregcount=24"]).resources
    assert resources.registers == 24
    assert resources.spills > 0


@pytest.mark.parametrize(
    "content",
    [
        SCALE.encode("utf-8-sig"),
        SCALE.replace("{", "{\r\n").encode("utf-16"),
        b"// caf\xe9\r\n" + SCALE.encode(),
    ],
    ids=["bom", "utf16", "latin1"],
)
def test_source_reads_as_editors_save_it(hopper, tmp_path, no_nvcc, content):
    (tmp_path / "scale.cu").write_bytes(content)
    assert "mul.f32" in hopper.kernel(tmp_path / "scale.cu", "scale").assembly


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"source": "absent.cu"}, FileNotFoundError, "no source file"),
        ({"source": 3}, TypeError, "source must be"),
        ({"name": ""}, ValueError, "C\\+\\+ name"),
        ({"defines": ["A=1"]}, TypeError, "must be a dict"),
        ({"defines": {"A B": 1}}, ValueError, "not a macro's name"),
        ({"flags": "-O3"}, TypeError, "must be a list"),
        ({"include_dirs": ["absent"]}, FileNotFoundError, "not a folder"),
    ],
)
def test_bad_arguments_name_their_cause(hopper, arguments, error, words):
    with pytest.raises(error, match=words):
        hopper.kernel(**{"source": SCALE, "name": "scale", **arguments})


@needs_nvcc
def test_the_nvcc_version_is_read():
    assert int(nvcc.version(install.nvcc()).split(".")[0]) >= 12


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((f"sm_{number}", f"sm_{number}a") for number in (100, 103, 110, 120, 121)),
        *((name, name) for name in ("sm_70", "sm_75", "sm_87", "sm_100a", "sm_100f", "sm_120f")),
    ],
)
def test_each_architecture_that_the_compiler_knows_builds(name, target):
    try:
        assert f".target {target}\n" in open_compile_only(name).kernel(SCALE, "scale").assembly
    except CompileError as error:
        if error.cause != "missing":
            raise
        pytest.skip(str(error).splitlines()[-1])


@needs_nvcc
def test_a_missing_cublas_names_the_extra(hopper):
    with pytest.raises(CompileError, match=r"pytest-gpukernel\[cublas\]"):
        hopper.function("#include <cublas_absent.h>\nvoid f() {}", "f")
