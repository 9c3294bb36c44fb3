"""Ways for a test to go wrong, for the projects that the plugin's tests make."""

SOURCE = r"""
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
__global__ void poke(int* x, long long at, int value) {
  assert(value >= 0);
  for (const long long start = clock64(); value == 99 && clock64() - start < 8000000000ll;) {}
  x[at] = value;
}
void launcher(int how) {
  printf("last words");
  if (how == 0) *(volatile int*)8 = 1;
  if (how == 1) exit(0);
  if (how == 2) abort();
}
"""


def poke(device, at=0, value=1):
    x = device.empty(1, "int32")
    device.kernel(SOURCE, "poke")(x, at, value, grid=1, block=1)
    assert x.numpy()[0] == value


def through_torch(device):
    import torch

    x = device.empty(1, "int32")
    wild = type(x)(device, x.ptr, (2,), "int32", strides=(2**42,), owner=x)
    torch.from_dlpack(wild).add_(1).cpu()


FAULTS = {
    "address": lambda device: poke(device, at=2**40),
    "assert": lambda device: poke(device, value=-1),
    "hang": lambda device: poke(device, value=99),
    "segfault": lambda device: device.function(SOURCE, "launcher")(0),
    "exit": lambda device: device.function(SOURCE, "launcher")(1),
    "abort": lambda device: device.function(SOURCE, "launcher")(2),
    "torch": through_torch,
}
