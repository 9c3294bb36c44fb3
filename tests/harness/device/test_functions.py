"""Host functions, and code that arrives already compiled."""

import subprocess

import numpy as np
import pytest

from gpukernel import CompileError, DeviceError, LaunchError, Unsupported, open_device
from gpukernel.compiler.nvidia import install
from gpukernel.core import journal
from gpukernel.device import open_compile_only

LAUNCHERS = """
#include <cuda_runtime.h>
#include <cstddef>
namespace ops {
template <int THREADS> __global__ void add(size_t n, float amount, float* x) {
  const size_t i = blockIdx.x * size_t(THREADS) + threadIdx.x;
  if (i < n) x[i] += amount;
}
static float total = 0;
void add_on(cudaStream_t stream, size_t n, float amount, float* x) {
  total += amount;
  add<32><<<(n + 31) / 32, 32, 0, stream>>>(n, amount, x);
}
double added() { return total; }
void too_wide(float* x) { add<32><<<1, 2048>>>(0, 0, x); }
}
struct Step { char tag; double by; };
extern "C" __global__ void step(short n, Step s, float* x) { if (threadIdx.x < n) x[threadIdx.x] += s.by; }
extern "C" void add_c(int n, float amount, float* x) { ops::add_on(0, n, amount, x); }
"""
STEP = np.array((0, 0.5), dtype=np.dtype([("tag", "i1"), ("by", "f8")], align=True))


@pytest.fixture(scope="module")
def prebuilt(tmp_path_factory):
    """A folder with the launchers as the user's own build would leave them, for sm_90."""
    if not install.nvcc():
        pytest.skip("nvcc is not installed")
    folder = tmp_path_factory.mktemp("prebuilt")
    (folder / "ops.cu").write_text(LAUNCHERS)
    libraries = [f"-L{each}" for each in install.library_dirs()]
    command = [install.nvcc(), "-arch=sm_90", "--keep", "-shared", "-Xcompiler=-fPIC", *libraries]
    subprocess.run([*command, "ops.cu", "-o", "libops.so"], cwd=folder, check=True)
    next(folder.glob("ops*.cubin")).rename(folder / "ops.cubin")
    return folder


def zeros(device):
    return device.array(np.zeros(40, np.float32))


def test_launchers_of_one_source_share_its_state(device):
    x, stream = zeros(device), device.stream()
    add_on, added = device.function(LAUNCHERS, "ops::add_on"), device.function(LAUNCHERS, "ops::added")
    before = added()
    assert add_on(stream, 40, 1.5, x) is None
    assert x.numpy().tolist() == [1.5] * 40
    assert added() - before == 1.5


def test_a_launch_that_the_runtime_refused_is_an_error(device):
    with pytest.raises(DeviceError, match="invalid"):
        device.function(LAUNCHERS, "ops::too_wide")(zeros(device))


def test_a_kernel_template_may_be_instantiated_in_another_source(device, tmp_path):
    head = "template <int N> __global__ void put(float* x)"
    (tmp_path / "kernels.cu").write_text(head + " { *x = N; } template __global__ void put<3>(float*);")
    (tmp_path / "ops.cu").write_text(head + "; void launch(float* x) { put<3><<<1, 1>>>(x); }")
    device.function([tmp_path / "ops.cu", tmp_path / "kernels.cu"], "launch")(x := zeros(device))
    assert x.numpy()[0] == 3


def test_several_sources_are_linked(device, tmp_path):
    (tmp_path / "ops.cu").write_text(LAUNCHERS)
    (tmp_path / "ops.h").write_text('extern "C" void add_c(int n, float amount, float* x);')
    device.function([tmp_path / "ops.h", tmp_path / "ops.cu"], "add_c")(40, 2, x := zeros(device))
    assert x.numpy().tolist() == [2] * 40
    with pytest.raises(CompileError, match="list every source"):
        device.function(tmp_path / "ops.h", "add_c")
    with pytest.raises(CompileError, match=r"undefined symbol: ops::elsewhere\(int\)"):
        device.function("namespace ops { void elsewhere(int); } void f() { ops::elsewhere(1); }", "f")


@pytest.mark.parametrize("file", ["ops.cubin", "ops.ptx"])
def test_prebuilt_kernels_have_checked_launches(prebuilt, file):
    hopper = open_compile_only("sm_90")
    x = zeros(hopper)
    with pytest.raises(LaunchError, match=r"argument 1 \(unsigned long\): -1 is out of its range"):
        hopper.kernel(prebuilt / file, "ops::add<32>")(-1, 1.0, x, grid=1, block=32)
    with pytest.raises(LaunchError, match=r"argument 2 .*expected 16 bytes"):
        hopper.kernel(prebuilt / file, "step")(1, b"short", x, grid=1, block=32)
    with pytest.raises(CompileError, match="has no 'ops::add'; it has ops::add<32>, step"):
        hopper.kernel(prebuilt / file, "ops::add")
    with pytest.raises(Unsupported, match="built for sm_90, which does not run on sm_80"):
        open_compile_only("sm_80").kernel(prebuilt / file, "step")


@pytest.mark.parametrize("file", ["cut.cubin", "cut.ptx"])
def test_a_damaged_prebuilt_file_is_named(prebuilt, tmp_path, file):
    (tmp_path / file).write_bytes((prebuilt / file.replace("cut", "ops")).read_bytes()[:40])
    with pytest.raises(CompileError, match=f"{file} cannot be read"):
        open_compile_only("sm_90").kernel(tmp_path / file, "step")


def test_the_emulator_skips_code_built_for_a_gpu(prebuilt):
    with pytest.raises(Unsupported, match="needs source"):
        open_device("cpu").kernel(prebuilt / "ops.cubin", "step")
    with pytest.raises(Unsupported, match="needs source"):
        open_device("cpu").function(prebuilt / "libops.so", "ops::add_on")


def host_library(path, source, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [install.host_compiler(), "-shared", "-fPIC", "-xc++", "-", "-o", path, *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def test_a_librarys_symbols_give_its_parameters(tmp_path):
    source = """
    struct Options { int a; };
    namespace ops { void put(unsigned long n, float value, float* x) { x[n] = value; } }
    void by_value(Options) {}
    extern "C" void put_c(int n, double value, float* x) { x[-n] = value; }
    """
    library = host_library(tmp_path / "libhost.so", source)
    cpu = open_device("cpu")
    x = zeros(cpu)
    cpu.function(library, "ops::put")(0, 1.5, x)
    cpu.function(library, "put_c")(-1, np.float64(2.5), x)
    cpu.function(library, "put_c", prelude='extern "C" void put_c(int, double, float*);')(-2, 3.5, x)
    assert x.numpy()[:3].tolist() == [1.5, 2.5, 3.5]
    with pytest.raises(LaunchError, match="float or a double"):
        cpu.function(library, "put_c")(0, 2.5, x)
    with pytest.raises(CompileError, match="takes a Options; declare it"):
        cpu.function(library, "by_value")


def test_a_library_is_called_with_no_compiler_and_told_from_its_namesake(tmp_path):
    cpu, entries = open_device("cpu"), []
    x = zeros(cpu)
    source = "void put(char a, short b, int c, bool d, double e, float* x) { x[AT] = a + b + c + d + e; }"
    with journal.listening(entries.append):
        for at in (0, 1):
            library = host_library(tmp_path / f"build{at}/libput.so", source, f"-DAT={at}")
            cpu.function(library, "put")(-1, -20, -300, True, at + 0.5, x)
    assert x.numpy()[:2].tolist() == [-319.5, -318.5]
    assert not any(isinstance(each, journal.Built) for each in entries)


def test_a_library_built_elsewhere_finds_cudas_libraries_here(tmp_path, monkeypatch):
    there, cpu = tmp_path / "there/lib", open_device("cpu")
    host_library(there / "libcusum.so.1", "float sum() { return 7; }", "-Wl,-soname,libcusum.so.1")
    links = f"-L{there}", "-l:libcusum.so.1", f"-Wl,-rpath,{there}"
    library = host_library(tmp_path / "libuse.so", "float sum(); void use(float* x) { *x = sum(); }", *links)
    there.parent.rename(tmp_path / "here")
    with pytest.raises(CompileError, match=r"libcusum\.so\.1: cannot open.*LD_LIBRARY_PATH"):
        cpu.function(library, "use")
    monkeypatch.setenv("CUDA_PATH", str(tmp_path / "here"))
    cpu.function(library, "use")(x := zeros(cpu))
    assert x.numpy()[0] == 7


@pytest.mark.gpu_arch("sm_90")
def test_prebuilt_code_runs(gpu, prebuilt):
    x = zeros(gpu)
    for file in ("ops.cubin", "ops.ptx"):
        gpu.kernel(prebuilt / file, "ops::add<32>")(40, 1, x, grid=2, block=32)
        gpu.kernel(prebuilt / file, "step")(40, STEP, x, grid=1, block=64)
    gpu.function(prebuilt / "libops.so", "ops::add_on")(None, 40, 10, x)
    gpu.function(prebuilt / "libops.so", "add_c")(40, np.float32(100), x)
    assert x.numpy().tolist() == [113] * 40


OVERLOADS = """
namespace ops {
__global__ void store(int* x) { *x = 1; }
template <int STEP> __global__ void store(int* x, int first) { *x = first + STEP; }
template <int STEP> __global__ void store(int* x, float first) { *x = -first - STEP; }
template <class T> T launch(T* x, T first) { store<2><<<1, 1>>>(x, first); return 7; }
template <class T> void launch(T* x) { store<<<1, 1>>>(x); }
}
"""


def test_an_overload_is_chosen_by_its_parameters(device):
    x = device.array(np.zeros(1, np.int32))
    device.kernel(OVERLOADS, "ops::store<(3)>(int*, float)")(x, 10, grid=1, block=1)
    assert x.numpy()[0] == -13
    assert device.function(OVERLOADS, "ops::launch<int>(int* x, int first)")(x, 10) == 7
    assert x.numpy()[0] == 12
    for name in ("ops::launch<int>", "ops::launch<int>(float*)"):
        with pytest.raises(CompileError, match="an overload its parameters"):
            device.function(OVERLOADS, name)


def test_an_overload_is_chosen_for_amd_too(amd_compiler):
    name, x = "ops::store(int*)", np.zeros(1, np.int32)
    assert (
        len(
            open_compile_only("gfx942")
            .kernel(OVERLOADS.partition("template <class")[0] + "}", name)
            .binary.parameters
        )
        == 1
    )
    emulator = open_device("cpu", arch="gfx942")
    emulator.function(OVERLOADS, "ops::launch<int>(int*)")(on_device := emulator.array(x))
    assert on_device.numpy()[0] == 1
