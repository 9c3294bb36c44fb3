"""Operands for the instruction forms: the same everywhere, since the card's answers to them are kept."""

import functools
import zlib

import numpy as np

THREADS, BLOCK = 2048, 128
# The bits of the exponent and of the fraction.
FLOATS = {"f64": (11, 52), "f32": (8, 23), "f16": (5, 10), "bf16": (8, 7), "e4m3": (4, 3), "e5m2": (5, 2)}
ALIASES = {"tf32": "f32", "pred": "b32", "count": "b32", "lane": "b32"}


def element_of(kind):
    return ALIASES.get(kind, kind.removesuffix("x2"))


def element_bits(kind):
    name = element_of(kind)
    return 1 + sum(FLOATS[name]) if name in FLOATS else int(name[1:])


def bits_of(kind):
    return element_bits(kind) * (2 if kind.endswith("x2") else 1)


def _noise(*seed):
    return np.random.PCG64(zlib.crc32(repr(seed).encode())).random_raw(THREADS)


def _low(words, bits):
    return words & np.uint64(2**bits - 1)


def _floats(name, noise, least, most):
    """With exponents in this range, as far as the format's finite ones reach."""
    exponent_bits, places = FLOATS[name]
    bias = 2 ** (exponent_bits - 1) - 1
    least, most = (min(max(each + bias, 0), 2 * bias) for each in (least, most))
    field = least + (noise >> 53) % (most - least + 1)
    return (noise >> 52 & 1) << (exponent_bits + places) | field << places | _low(noise, places)


def _edges(name):
    bits = element_bits(name)
    top = 1 << (bits - 1)
    if name not in FLOATS:
        middle = 1 << bits // 2
        sizes = [0, 1, 2, 3, 127, 128, 255, middle - 1, middle, top // 256, top // 2, top - 1]
        return [each % 2**bits for each in (*sizes, *(~size for size in sizes))]
    exponent_bits, places = FLOATS[name]
    unit, one = 1 << places, (2 ** (exponent_bits - 1) - 1) << places
    infinity = top - unit
    sizes = [0, 1, unit - 1, unit, one - unit, one - 1, one, one + unit // 2, infinity - unit - 1]
    sizes += [infinity - 1, infinity, top - 1]
    return [*sizes, *(top | size for size in sizes)]


def _elements(name, position, seed):
    """Every pair of edge values, then numbers of like size, short ones that make ties, and any bits."""
    noise, bits, index = _noise(name, position, seed), element_bits(name), np.arange(THREADS)
    shift = _noise(name, position, seed, "shift") % (FLOATS[name][1] if name in FLOATS else bits)
    if name in FLOATS:
        sparse = _floats(name, noise, -27, 66) >> shift << shift
        runs = [
            _floats(name, noise, -3, 3),
            sparse,
            _floats(name, noise, -150, -120),
            _floats(name, noise, -16, 17),
        ]
    else:
        runs = [_low(noise, bits) >> shift, ~(_low(noise, bits) >> shift), noise << shift, noise]
    edges = np.array(_edges(name), np.uint64)
    choice = [index, index // len(edges), index * 7 + index // len(edges)][position % 3] + seed
    values = np.choose(index % 5, [*runs, noise])
    return _low(np.where(index < len(edges) ** 2, edges[choice % len(edges)], values), bits)


@functools.cache
def scalars(kind, position):
    if kind in ("pred", "count", "lane"):
        noise = _noise(kind, position)
        limit = {"pred": 2, "count": 70, "lane": 32}[kind]
        return np.where((noise >> 60 == 0) & (kind == "count"), noise % 256, noise % limit)
    low = _elements(element_of(kind), position, 0)
    return (
        low | _elements(element_of(kind), position, 1) << element_bits(kind) if kind.endswith("x2") else low
    )


def _factors(name, seed):
    """Each block has one of eight kinds of matrix."""
    noise, other = _noise(name, seed), _noise(name, seed, "other")
    if name not in FLOATS:
        return np.where(np.arange(THREADS) // BLOCK % 2, noise, 2 ** (element_bits(name) - 1) - 1 - noise % 8)
    edges, plain = np.array(_edges(name), np.uint64), _floats(name, noise, -2, 2)
    kinds = [
        plain,
        _floats(name, noise, -12, 7),
        np.where(other % 3, 0, _floats(name, noise, -20, 4)),
        _floats(name, noise, -17, -12),
        np.where(other % 64, plain, edges[(other >> 8) % len(edges)]),
        _low(_floats(name, noise, 0, 0), sum(FLOATS[name])) | (2 ** FLOATS[name][1] - 2),  # the largest sums
        np.where(other % 2, _floats(name, noise, -75, -60), _floats(name, noise, -140, -124)),
        _floats(name, noise, -64, 64),
    ]
    return np.choose(np.arange(THREADS) // BLOCK % len(kinds), kinds)


@functools.cache
def fragment(kind, position):
    """A register of a matrix's elements."""
    name, bits = element_of(kind), element_bits(kind)
    parts = (
        _low(_factors(name, (position, part)), bits) << part * bits for part in range(max(32 // bits, 1))
    )
    return functools.reduce(np.bitwise_or, parts)
