import triton
import triton.language as tl


@triton.jit
def add(x, y, count, amount, masked: tl.constexpr = True):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    inside = (at < count) | (not masked)
    tl.store(y + at, tl.load(x + at, inside) + amount, inside)


@triton.jit
def arguments(out, pair, flag, nothing, one, wide, half: tl.float16):
    tl.store(out, tl.load(pair[0]) + pair[1] + tl.where(flag, 100, 0) + one + (wide >> 32) + half)


@triton.jit
def total(x, out, count, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.atomic_add(out, tl.sum(tl.load(x + at, at < count, 0)))


def tuned_total(**options):
    configs = [triton.Config({"block": 32}, num_warps=1), triton.Config({"block": 64}, num_warps=2)]
    return triton.autotune(configs, key=["count"], **options)(total)


@triton.jit
def doubled_tile(source, target, rows, columns):
    """One descriptor comes from the host, and the other is made here."""
    made = tl.make_tensor_descriptor(target, [rows, columns], [columns, 1], [16, 32])
    place = [tl.program_id(0) * 16, 0]
    made.store(place, 2 * source.load(place))


@triton.jit
def hand_over(flags, out):
    """Each program waits for the next, which only a cooperative launch lets it do."""
    mine = tl.program_id(0)
    if mine + 1 < tl.num_programs(0):
        polls = 0
        while tl.atomic_add(flags + mine + 1, 0) == 0 and polls < 100000:
            polls += 1
        tl.store(out + mine, polls < 100000)
    tl.atomic_xchg(flags + mine, 1)
