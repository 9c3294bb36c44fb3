"""A pytest plugin that makes $ROCM_PATH/lib/libamdhip64.so, built from hip.cpp, act as one gfx942.

It refuses what HIP's runtime would. Kernels are real code objects, whose own metadata says where each
argument lies; the emulator then runs the source that they came from.
"""

import ctypes
import inspect
import itertools
import math
import mmap
import os
import struct
import threading
import traceback

from gpukernel.compiler import building
from gpukernel.compiler.amd.output import kernel_metadata
from gpukernel.compiler.building import build
from gpukernel.core import arch, elf
from gpukernel.core.errors import DeviceFault
from gpukernel.device.backend import Arguments, Launch, Transfer
from gpukernel.device.backends import gpu
from gpukernel.device.backends.cpu import CpuBackend
from gpukernel.emulator import source as source_engine

ARCH, MEMORY, PAGE = arch.resolve("gfx942"), 2**32, 4096
INVALID_VALUE, OUT_OF_MEMORY, BAD_CONFIGURATION, BAD_PITCH, BAD_DEVICE = 1, 2, 9, 12, 101
BAD_IMAGE, WRONG_TARGET, BAD_HANDLE, NOT_FOUND, ILLEGAL_ADDRESS, UNKNOWN = 200, 209, 400, 500, 700, 999
DEVICE_SIDES = {1: (True, False), 2: (False, True), 3: (True, True)}  # of each hipMemcpyKind: to, from
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p


class Refused(Exception):
    pass


def require(holds, code=INVALID_VALUE):
    if not holds:
        raise Refused(code)


def put(address, layout, *values):
    ctypes.memmove(address, packed := struct.pack(layout, *values), len(packed))


def get(address, layout):
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def int32(word):
    return word & 0xFFFFFFFF


class Runtime:
    """Each method has the name and the parameters of a call in hip_runtime_api.h."""

    def __init__(self):
        self.cpu, self.requests, self.lock = CpuBackend(ARCH), {}, threading.RLock()
        self.usable, self.reserved, self.mapped, self.pages = {}, {}, {}, {}
        self.modules, self.functions, self.streams, self.events = {}, {}, {0}, set()
        self.handles, self.fault = itertools.count(2**20, 16), 0

    def answer(self, name, words):
        method = getattr(self, name.decode())
        try:
            with self.lock:
                return self.fault or method(*words[: len(inspect.signature(method).parameters)]) or 0
        except Refused as refusal:
            return refusal.args[0]
        except DeviceFault:
            self.fault = ILLEGAL_ADDRESS
            return self.fault
        except Exception:
            traceback.print_exc()
            return UNKNOWN

    def holds(self, address, size):
        return any(
            start <= address and address + size <= start + length for start, length in self.usable.items()
        )

    def known(self, handles, handle):
        require(handle in handles, BAD_HANDLE)
        return handle

    def hipGetDeviceCount(self, count):
        put(count, "i", 1)

    def hipGetDevicePropertiesR0600(self, address, index):
        from hip import hip

        self.hipSetDevice(index)
        card = hip.hipDeviceProp_t.fromObj(address)
        ctypes.memset(address, 0, size := card.c_sizeof())
        card.totalGlobalMem, card.sharedMemPerBlock, card.warpSize = MEMORY, ARCH.shared_memory, 64
        card.multiProcessorCount, card.l2CacheSize, card.maxSharedMemoryPerMultiProcessor = (
            8,
            2**22,
            0x5AFE5AFE,
        )
        put(address, "16s", b"Mock MI300X")
        # The bindings cannot set an array, but the target's name lies just before the last field set.
        put(
            address + ctypes.string_at(address, size).index(b"\xfe\x5a\xfe\x5a") - 256,
            "32s",
            b"gfx942:sramecc+:xnack-",
        )

    def hipRuntimeGetVersion(self, version):
        put(version, "i", 60342134)

    def hipDeviceGetAttribute(self, value, attribute, index):
        put(value, "i", 1)

    def hipSetDevice(self, index):
        require(int32(index) == 0, BAD_DEVICE)

    def hipGetLastError(self):
        pass

    def hipDeviceSynchronize(self):
        self.cpu.synchronize()

    def hipMemGetInfo(self, free, total):
        put(free, "Q", MEMORY - sum(self.usable.values()))
        put(total, "Q", MEMORY)

    def hipMalloc(self, pointer, size):
        require(size <= MEMORY - sum(self.usable.values()), OUT_OF_MEMORY)
        self.usable[address := self.cpu.allocate(size)] = size
        put(pointer, "Q", address)

    def hipFree(self, address):
        require(address in self.usable and address not in self.mapped)
        del self.usable[address]
        self.cpu.free(address)

    def hipMemGetAllocationGranularity(self, size, properties, option):
        put(size, "Q", PAGE)

    def hipMemCreate(self, handle, size, properties, flags):
        kind, _, place, index = get(properties, "4i")
        require((kind, place, index, flags, size % PAGE) == (1, 1, 0, 0, 0) and size)
        self.pages[made := next(self.handles)] = size
        put(handle, "Q", made)

    def hipMemRelease(self, handle):
        require(self.pages.pop(handle, None))

    def hipMemAddressReserve(self, pointer, size, alignment, wanted, flags):
        require(size and size % PAGE == flags == 0)
        address = libc.mmap(
            None, ctypes.c_size_t(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, ctypes.c_long(0)
        )
        self.reserved[address] = size
        put(pointer, "Q", address)

    def hipMemAddressFree(self, address, size):
        require(
            self.reserved.get(address) == size and not any(0 <= each - address < size for each in self.mapped)
        )
        libc.munmap(ctypes.c_void_p(address), ctypes.c_size_t(self.reserved.pop(address)))

    def hipMemMap(self, address, size, offset, handle, flags):
        require(any(0 <= address - start <= length - size for start, length in self.reserved.items()))
        require(self.pages.get(handle) == size and offset == flags == address % PAGE == 0)
        self.mapped[address] = size

    def hipMemSetAccess(self, address, size, description, count):
        require(self.mapped.get(address) == size and count == 1 and get(description, "3i") == (1, 0, 3))
        libc.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), mmap.PROT_READ | mmap.PROT_WRITE)
        self.usable[address] = size

    def hipMemUnmap(self, address, size):
        require(self.mapped.pop(address, None) == size)
        self.usable.pop(address, None)

    def hipMemcpy2DAsync(self, to, to_pitch, source, source_pitch, width, rows, kind, stream):
        require(width <= min(to_pitch, source_pitch), BAD_PITCH)
        sides = (
            self.holds(start, (rows - 1) * pitch + width)
            for start, pitch in ((to, to_pitch), (source, source_pitch))
        )
        require(tuple(sides) == DEVICE_SIDES.get(int32(kind)))
        self.cpu.copy(
            Transfer("within", to, source, width, rows, to_pitch, source_pitch),
            self.known(self.streams, stream),
        )

    def hipMemcpyAsync(self, to, source, size, kind, stream):
        self.hipMemcpy2DAsync(to, size, source, size, size, 1, kind, stream)

    def memset(self, width, to, value, count, stream):
        require(self.holds(to, width * count) and to % width == 0)
        self.cpu.fill(to, value.to_bytes(8, "little")[:width], count, self.known(self.streams, stream))

    def hipMemsetD8Async(self, to, value, count, stream):
        self.memset(1, to, value, count, stream)

    def hipMemsetD16Async(self, to, value, count, stream):
        self.memset(2, to, value, count, stream)

    def hipMemsetD32Async(self, to, value, count, stream):
        self.memset(4, to, value, count, stream)

    def hipModuleLoadData(self, module, address):
        magic, machine, sections, entry_size, entries = get(address, "<4s14xH20xQ10xHH")
        require((magic, machine) == (b"\x7fELF", 224), BAD_IMAGE)
        image = ctypes.string_at(address, sections + entry_size * entries)
        require(arch.base_name(elf.code_target(image)[1]) == ARCH.name, WRONG_TARGET)
        self.modules[made := next(self.handles)] = image
        put(module, "Q", made)

    def hipModuleGetFunction(self, function, module, name):
        image = self.modules[self.known(self.modules, module)]
        facts = kernel_metadata(image).get(ctypes.string_at(name).decode())
        require(facts, NOT_FOUND)
        request = next(request for whole, request in self.requests.items() if whole.startswith(image))
        self.functions[made := next(self.handles)] = (
            facts,
            self.cpu.load_kernel(build(request, ARCH, tools=source_engine)),
        )
        put(function, "Q", made)

    def hipFuncGetAttribute(self, value, attribute, function):
        facts, _ = self.functions[self.known(self.functions, function)]
        put(
            value,
            "i",
            facts[{0: ".max_flat_workgroup_size", 1: ".group_segment_fixed_size"}[int32(attribute)]],
        )

    def hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(self, blocks, function, threads, shared):
        self.known(self.functions, function)
        put(blocks, "i", 2048 // int32(threads))

    def hipModuleLaunchKernel(
        self, function, x, y, z, width, height, depth, shared, stream, parameters, extra
    ):
        facts, kernel = self.functions[self.known(self.functions, function)]
        grid, block = tuple(map(int32, (x, y, z))), tuple(map(int32, (width, height, depth)))
        require(all(grid) and 0 < math.prod(block) <= facts[".max_flat_workgroup_size"], BAD_CONFIGURATION)
        require(int32(shared) + facts[".group_segment_fixed_size"] <= ARCH.shared_memory)
        require(extra and not parameters)
        first_mark, values, second_mark, size, last_mark = get(extra, "5Q")
        own = [each for each in facts.get(".args", ()) if not each[".value_kind"].startswith("hidden")]
        needed = max((each[".offset"] + each[".size"] for each in own), default=0)
        require((first_mark, second_mark, last_mark, *get(size, "Q")) == (1, 2, 3, needed))
        pointers = (ctypes.c_void_p * (len(own) + 1))(*(values + each[".offset"] for each in own))
        launch = Launch(grid, block, int32(shared), self.known(self.streams, stream), None)
        self.cpu.launch(kernel, launch, Arguments(ctypes.addressof(pointers), memoryview(bytes(needed))))

    def hipStreamCreateWithFlags(self, stream, flags):
        self.streams.add(made := self.cpu.create_stream())
        put(stream, "Q", made)

    def hipStreamDestroy(self, stream):
        self.streams.remove(self.known(self.streams - {0}, stream))

    def hipStreamSynchronize(self, stream):
        self.cpu.synchronize(self.known(self.streams, stream))

    def hipStreamWaitEvent(self, stream, event, flags):
        self.cpu.wait_event(self.known(self.events, event), self.known(self.streams, stream))

    def hipEventCreate(self, event):
        self.events.add(made := self.cpu.create_event())
        put(event, "Q", made)

    def hipEventDestroy(self, event):
        self.events.remove(self.known(self.events, event))

    def hipEventRecord(self, event, stream):
        self.cpu.record_event(self.known(self.events, event), self.known(self.streams, stream))

    def hipEventSynchronize(self, event):
        self.cpu.synchronize_event(self.known(self.events, event))

    def hipEventElapsedTime(self, milliseconds, start, end):
        put(
            milliseconds,
            "f",
            self.cpu.elapsed_milliseconds(self.known(self.events, start), self.known(self.events, end)),
        )


def pytest_configure(config):
    runtime = config.hip_mock = Runtime()

    def remembering_build(request, target, *, tools=None):
        binary = build(request, target, tools=tools)
        runtime.requests[binary.image] = request
        return binary

    building.build = gpu.build = remembering_build
    runtime.callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))(
        runtime.answer
    )
    ctypes.CDLL(f"{os.environ['ROCM_PATH']}/lib/libamdhip64.so").mock_connect(runtime.callback)
