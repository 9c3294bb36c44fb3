"""Deletes or weakens one synchronising instruction in the PTX that a device loads."""

import contextlib
import re
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

from gpukernel.device.backends.cpu import CpuBackend

# Each keeps the text's length, so that PTX can be changed inside a host library too.
MUTATIONS = (
    (rb"\b(bar|barrier)(\.cta|\.warp)?\.sync\b[^;]*;", b"{}"),
    (rb"\b(cp\.async(\.bulk)?\.wait_(group|all)|wgmma\.(wait_group|fence)|fence\.|membar\.)[^;]*;", b"{}"),
    (rb"\bmbarrier\.(?:try|test)_wait\S*\s+([^,]+),[^;]*;", rb"setp.eq.u32 \1, 0, 0;"),
    (rb"\b((?:ld|st|atom|red)\S*)\.(?:acquire|release|acq_rel)\b([^;]*;)", rb"\1.relaxed\2"),
    (rb"\b((?:ld|st|atom|red)\.\S*)\.gpu\b([^;]*;)", rb"\1.cta\2"),
)
_PREDICATE = re.compile(rb"@!?[%\w]+\s+$")


class Mutant(NamedTuple):
    symbol: str
    start: int
    old: bytes
    new: bytes

    def of(self, image):
        assert image[self.start :].startswith(self.old)
        new = self.new
        if new == b"{}":  # a predicate needs an instruction
            is_guarded = _PREDICATE.search(image, max(self.start - 24, 0), self.start)
            new = b"pmevent 0;" if is_guarded else b""
        return image[: self.start] + new.ljust(len(self.old)) + image[self.start + len(self.old) :]

    def __str__(self):
        return " ".join(f"{self.old.decode()} -> {self.new.decode()}".split())


def mutants_of(symbol, image):
    for pattern, template in MUTATIONS:
        for found in re.finditer(pattern, image):
            if b"//" not in image[image.rfind(b"\n", 0, found.start()) : found.start()]:
                yield Mutant(symbol, found.start(), found[0], found.expand(template))


@contextlib.contextmanager
def loading(change):
    """`change` gets the symbol and the image of each binary that the emulator loads, and returns an image."""

    def through(load):
        def changed(backend, binary, *others):
            return load(backend, replace(binary, image=change(binary.symbol, binary.image)), *others)

        return mock.patch.object(CpuBackend, load.__name__, changed)

    with through(CpuBackend.load_kernel), through(CpuBackend.load_function):
        yield
