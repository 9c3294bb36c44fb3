"""A torch extension's kernel and its launcher, unedited. Neither needs torch, or a GPU."""

from pathlib import Path

import numpy as np

from gpukernel import check_kernel

SOURCE = Path(__file__).with_name("rms_norm.cu")


def rms_norm(x, weight, epsilon):
    return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + epsilon) * weight


def inputs(rng):
    return [rng.normal(size=(5, 300)).astype(np.float16), rng.normal(size=300).astype(np.float16), 1e-6]


def test_the_launcher(device):
    check_kernel(device, device.function(SOURCE, "rms_norm"), rms_norm, inputs)


def test_the_kernel(device):
    kernel = device.kernel(SOURCE, "rms_norm_kernel<at::Half>")
    check_kernel(device, lambda x, w, eps, y: kernel(x, w, y, 300, eps, grid=5, block=32), rms_norm, inputs)
