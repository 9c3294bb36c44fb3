import numpy as np
import pytest

from gpukernel import LaunchError, open_device

SOURCE = """
#include <cuda_fp16.h>
struct Pair { int first, second; };
__global__ void take(int count, unsigned char small, float alpha, __half h, Pair pair,
                     const float* __restrict__ input, double* out) {
  out[0] = count + small + alpha + __half2float(h) + pair.second + (input ? input[0] : 0);
}
"""


@pytest.fixture
def take(device):
    return device.kernel(SOURCE, "take")


@pytest.fixture
def good(device):
    pair = np.array((0, 4000), dtype=[("first", "i4"), ("second", "i4")])
    x = device.array(np.array([50000], np.float32))
    return {
        "count": 1,
        "small": 20,
        "alpha": 300,
        "h": 0.5,
        "pair": pair,
        "input": x,
        "out": device.empty(1, "fp64"),
    }


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 54321.5),
        ({"input": None}, 4321.5),
        ({"count": np.int64(2), "alpha": np.float16(100), "small": True}, 54103.5),
    ],
)
def test_fitting_values_are_converted(take, good, changes, expected):
    take(*{**good, **changes}.values(), grid=1, block=1)
    assert good["out"].numpy()[0] == expected


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("count", 2**31, "out of its range"),
        ("count", 1.0, "expected an integer"),
        ("count", "1", "expected an integer"),
        ("small", -1, "0 to 255"),
        ("alpha", 1e39, "range of fp32"),
        ("h", 70000.0, "range of fp16"),
        ("pair", b"1234", "expected 8 bytes"),
        ("input", 64, "expected a pointer"),
        ("input", np.zeros(4, np.float32), "host memory"),
    ],
)
def test_a_wrong_value_names_its_parameter(take, good, name, value, words):
    with pytest.raises(LaunchError, match=rf"take: argument \d \(.*\b{name}\): .*{words}"):
        take(*{**good, name: value}.values(), grid=1, block=1)


@pytest.mark.parametrize(("name", "words"), [("count", "not an array"), ("input", "fp32, not of fp64")])
def test_a_misplaced_array_names_its_parameter(take, good, name, words):
    with pytest.raises(LaunchError, match=rf"{name}\): .*{words}"):
        take(*{**good, name: good["out"]}.values(), grid=1, block=1)


def test_a_missing_argument_is_named(take, good):
    with pytest.raises(LaunchError, match=r"takes 7 arguments, not 6; nothing was given for double \*out"):
        take(*list(good.values())[:-1], grid=1, block=1)


@pytest.mark.parametrize(
    ("geometry", "words"),
    [
        ({"grid": 0}, "grid=0: its x"),
        ({"grid": (1, 65536)}, "its y must be from 1 to 65535"),
        ({"grid": 1.5}, "grid must be an integer"),
        ({"grid": (1, 1, 1, 1)}, "up to three"),
        ({"block": (64, 32)}, "2048 threads"),
        ({"shared": -1}, "number of bytes"),
        ({"shared": 2**20}, "bytes of shared memory"),
        ({"cluster": 16}, "cluster=16"),
    ],
)
def test_a_launch_past_the_limits_is_refused(device, take, good, geometry, words):
    before = device.launches
    with pytest.raises(LaunchError, match=words):
        take(*good.values(), **{"grid": 1, "block": 1, **geometry})
    assert device.launches == before


def test_the_emulators_array_is_refused_on_a_card(gpu):
    kernel = gpu.kernel("__global__ void touch(int* x) { *x = 1; }", "touch")
    with pytest.raises(LaunchError, match="the array is on <Device cpu"):
        kernel(open_device("cpu").empty(1, "int32"), grid=1, block=1)
