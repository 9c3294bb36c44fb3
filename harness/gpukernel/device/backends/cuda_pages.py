"""Guarded memory on NVIDIA's GPUs: pages mapped into the middle of a reserved range."""

from __future__ import annotations

import contextlib

from gpukernel.device.backends.cuda_api import api, call

# Only addresses are spent, so the guard is as wide as a 32-bit index of 8-byte elements can stray.
_GUARD = 2**34


def map_guarded(index: int, nbytes: int) -> tuple[int, int]:
    cu = api()
    properties = cu.CUmemAllocationProp()
    properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    access = cu.CUmemAccessDesc()
    access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    for location in (properties.location, access.location):
        location.type, location.id = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, index
    smallest = cu.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
    size = nbytes + -nbytes % call(cu.cuMemGetAllocationGranularity, properties, smallest)
    pages = call(cu.cuMemCreate, size, properties, 0)
    try:
        with contextlib.ExitStack() as undo:
            reserved = int(call(cu.cuMemAddressReserve, size + 2 * _GUARD, 0, 0, 0))
            undo.callback(call, cu.cuMemAddressFree, reserved, size + 2 * _GUARD)
            call(cu.cuMemMap, reserved + _GUARD, size, 0, pages, 0)
            undo.callback(call, cu.cuMemUnmap, reserved + _GUARD, size)
            call(cu.cuMemSetAccess, reserved + _GUARD, size, [access], 1)
            undo.pop_all()
    finally:
        call(cu.cuMemRelease, pages)  # the mapping keeps them
    return reserved + _GUARD, size


def unmap_guarded(address: int, size: int) -> None:
    cu = api()
    call(cu.cuCtxSynchronize)  # unlike cuMemFree, unmapping does not wait
    call(cu.cuMemUnmap, address, size)
    call(cu.cuMemAddressFree, address - _GUARD, size + 2 * _GUARD)
