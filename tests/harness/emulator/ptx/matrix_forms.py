"""The forms of the tensor cores and of asynchronous copies, written as forms.py explains."""

import itertools

from tests.harness.emulator.ptx.operands import element_bits

REGION = 4096  # of %shared: A, B, C and D each have one
# The types of A and B, and those of their sums.
FACTORS = [
    ("f16", "f16", ("f32", "f16")),
    ("bf16", "bf16", ("f32",)),
    ("tf32", "tf32", ("f32",)),
    ("f64", "f64", ("f64",)),
    *((a, b, ("f32", "f16")) for a, b in itertools.product(("e4m3", "e5m2"), repeat=2)),
    *((a, b, ("s32", "s32.satfinite")) for a, b in itertools.product(("s8", "u8"), repeat=2)),
    *((a, b, ("s32", "s32.satfinite")) for a, b in itertools.product(("s4", "u4"), repeat=2)),
    ("b1", "b1", ("s32.and.popc", "s32.xor.popc")),
]


def _products():
    for a, b, sums in FACTORS:
        for each in sums:
            total, dot, options = each.partition(".")
            yield a, b, total, dot + options


def _registers(kind, elements):
    return elements * min(element_bits(kind), 32) // 1024


def _result(kind, elements):
    return f"={'f16x2' if kind == 'f16' else kind}*{_registers(kind, elements)}"


def _fill(kind, region):
    vector = "v2.b64" if kind == "f64" else "v4.b32"
    offsets = (region * REGION, region * REGION + REGION // 2)
    return "".join(f"st.shared.{vector} [%own+{offset}], ~{kind}*{vector[1]};" for offset in offsets)


def _read(kind, region, halves=2):
    offsets = (region * REGION + half * REGION // 2 for half in range(halves))
    vector, result = (
        ("v2.b64", "f64*2") if kind == "f64" else ("v4.b32", _result(kind, 4096 // element_bits(kind))[1:])
    )
    return "bar.sync 0;" + "".join(f"ld.shared.{vector} ={result}, [%own+{offset}];" for offset in offsets)


def _mma():
    for (a, b, total, options), m, chunks in itertools.product(_products(), (8, 16), (1, 2, 4)):
        k = chunks * 128 // min(element_bits(a), 32)
        shape = f"sync.aligned.m{m}n8k{k}.row.col.{total}.{a}.{b}.{total}{options}"
        d, rest = _result(total, m * 8), f"~{b}*{chunks}, ~{total}*{_registers(total, m * 8)}"
        yield f"mma.{shape}", f"mma.{shape} {d}, ~{a}*{chunks * m // 8}, {rest};"
        # Each four bits of the metadata must be two rising indices; of wider elements, the two halves of one.
        either, other = (0x4, 0xE) if a == "tf32" else (0x8, 0xD)
        metadata = ".reg .b32 e; and.b32 e, ~b1, 0x11111111; "
        metadata += f"mad.lo.u32 e, e, {other - either}, {either * 0x11111111};"
        for selector in range(4 // chunks * 2 if m == 16 and chunks > 1 and a[0] != "e" else 0):
            name = f"mma.sp::ordered_metadata.{shape}"
            yield f"{name} {selector}", f"{metadata} {name} {d}, ~{a}*{chunks}, {rest}, e, {selector};"


def _matrices():
    rows = (
        ".reg .b32 row; mul.lo.u32 row, %thread, 37; and.b32 row, row, 127; mad.lo.u32 row, row, 16, %shared;"
    )
    for count, transposed in itertools.product((1, 2, 4), ("", ".trans")):
        name = f"matrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16"
        yield f"ld{name}", f"{rows} {_fill('u16', 0)} bar.sync 0; ld{name} =b32*{count}, [row];"
        yield (
            f"st{name}",
            f"{rows} {_fill('u16', 0)} bar.sync 0; st{name} [row], ?b32*{count}; {_read('b32', 0, 1)}",
        )
    yield "movmatrix", "movmatrix.sync.aligned.m8n8.trans.b16 =b32, ?b32;"


def _wmma():
    shapes = {64: [(8, 8, 4)], 32: [(16, 16, 8)], 4: [(8, 8, 32)], 1: [(8, 8, 128)]}
    mixed = [("f16", "f16", pair, "") for pair in ("f32 f16", "f16 f32")]
    for a, b, totals, options in (*_products(), *mixed):
        sizes = shapes.get(element_bits(a), [(16, 16, 16), (32, 8, 16), (8, 32, 16)])
        for (m, n, k), (one, other) in itertools.product(sizes, itertools.product(("row", "col"), repeat=2)):
            d, c, shape = totals[:3], totals[-3:], f"m{m}n{n}k{k}"
            text = ".reg .b32 at; and.b32 at, %thread, 96; mad.lo.u32 at, at, 32, %shared;"
            text += f"{_fill(a, 0)} {_fill(b, 1)} {_fill(c, 2)} {_fill(d, 3)} bar.sync 0;"
            vectors = []
            parts = zip("abcd", (a, b, c, d), (m * k, n * k, m * n, m * n), (one, other) * 2, strict=True)
            for region, (matrix, kind, elements, layout) in enumerate(parts):
                count = 8 if kind == "f16" and matrix in "ab" else _registers(kind, elements)
                vectors.append(f"{{{', '.join(f'{matrix}{index}' for index in range(count))}}}")
                text += f".reg .b{max(element_bits(kind), 32)} {matrix}<{count}>;"
                access = f"{matrix}.sync.aligned.{layout}.{shape}.shared.{kind}"
                text += f"wmma.load.{access} {vectors[-1]}, [at+{region * REGION}];" * (matrix != "d")
            types = f"{d}.{c}" if a == "f16" else f"{d}.{a}.{b}.{c}"
            first, last = (options, "") if a == "b1" else ("", options)
            name = f"wmma.mma{first}.sync.aligned.{one}.{other}.{shape}.{types}{last}"
            text += f"{name} {', '.join([vectors[3], *vectors[:3]])};"
            if a == b and a[0] != "e":
                yield name, f"{text} wmma.store.{access} [at+{3 * REGION}], {vectors[3]}; {_read(d, 3)}"


def _descriptor(name, start, swizzle, leading, stride, origin=0):
    fixed = (
        leading >> 4 << 16 | stride >> 4 << 32 | origin << 49 | {0: 0, 128: 1, 64: 2, 32: 3}[swizzle] << 62
    )
    address = (
        f"cvt.u64.u32 {name}, %shared; add.u64 {name}, {name}, {start}; and.b64 {name}, {name}, 0x3ffff;"
    )
    return f".reg .b64 {name}; {address} shr.u64 {name}, {name}, 4; or.b64 {name}, {name}, {fixed:#x};"


def _group_product(
    a,
    b,
    total,
    options,
    *,
    n=16,
    swizzle=0,
    transposed=0,
    in_registers=False,
    start=0,
    origin=0,
    scale=1,
    adds=1,
):
    k, count = 256 // element_bits(a), _registers(total, 16 * n)
    name = f"wgmma.mma_async.sync.aligned.m64n{n}k{k}.{total}.{a}.{b}{options}"
    leading, stride = (128, 256) if not swizzle else (16 * swizzle, 8 * swizzle)
    text = f"{_fill(a, 0)} {_fill(a, 1)} {_fill(b, 2)} {_fill(b, 3)} fence.proxy.async; bar.sync 0;"
    text += _descriptor("a", 0, swizzle, leading, stride)
    text += _descriptor("b", 2 * REGION + start, swizzle, leading, stride, origin)
    text += f".reg .b32 d<{count}>; .reg .pred adds; setp.ne.u32 adds, {adds}, 0;"
    text += "".join(f"mov.b32 d{index}, ~{total};" for index in range(count))
    operands = [
        f"{{{', '.join(f'd{index}' for index in range(count))}}}",
        f"~{a}*4" if in_registers else "a",
        "b",
        "adds",
    ]
    operands += [scale, 1] * (total != "s32") + [transposed] * (2 - in_registers) * (element_bits(a) == 16)
    text += f"wgmma.fence.sync.aligned; {name} {', '.join(map(str, operands))};"
    text += "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
    return name, text + "".join(
        f"mov.b32 ={_result(total, 64)[1:].partition('*')[0]}, d{index};" for index in range(count)
    )


def _wgmma():
    halves = ("f16", "f16", "f32", "")
    variants = [
        *((types, {"in_registers": held}) for types in _products() for held in (False, True)),
        *(
            (
                halves,
                {
                    "n": 24 if swizzle == 128 else 72 if transposed else 40,
                    "swizzle": swizzle,
                    "transposed": transposed,
                },
            )
            for swizzle in (0, 32, 64, 128)
            for transposed in (0, 1)
        ),
        (halves, {"n": 256}),
        (halves, {"n": 128, "swizzle": 128, "transposed": 1}),
        (halves, {"scale": -1}),
        (halves, {"adds": 0}),
        (halves, {"swizzle": 128, "start": 96}),
        (halves, {"swizzle": 128, "start": 384}),
        (halves, {"swizzle": 128, "start": 384, "origin": 3}),
    ]
    for types, options in variants:
        if element_bits(types[0]) not in (4, 64):
            name, text = _group_product(*types, **options)
            yield " ".join([name, *(f"{key}={value:d}" for key, value in options.items())]), text


def _copies():
    source = "st.global.v4.b32 [%cell], ?b32*4; st.shared.v4.b32 [%own], ?b32*4;"
    for size, present in ((4, 4), (8, 3), (16, 16), (16, 0), (16, 7), (16, "?pred")):
        copy = f"cp.async.ca.shared.global [%own], [%cell], {size}, {present}; cp.async.wait_all;"
        yield f"cp.async {size} {present}", f"{source} {copy} ld.shared.v4.b32 =b32*4, [%own];"
    types = ("f16", "bf16", "b32", "u32", "s32", "b64", "u64", "s64", "f32", "f64")
    for operation, kind in itertools.product(
        ("add", "add.noftz", "min", "max", "inc", "dec", "and", "or", "xor"), types
    ):
        name = f"cp.reduce.async.bulk.global.shared::cta.bulk_group.{operation}.{kind}"
        vector, values = (
            ("v2.b64", f"{kind}*2")
            if kind.endswith("64")
            else ("v4.b32", f"{kind}{'x2' * kind.endswith('16')}*4")
        )
        text = (
            f"st.global.{vector} [%cell], ?{values}; st.shared.{vector} [%own], ?{values}; fence.proxy.async;"
        )
        text += f"{name} [%cell], [%own], 16; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
        yield name, f"{text} ld.volatile.global.{vector} ={values}, [%cell];"


def _tensor_copy(*, code=2, size=4, box=(8, 8), swizzle=0, corner=(4, 2), fill=0, step=1, stores=""):
    """The block's cells are a tensor of 14 rows of 128 bytes, and then its map."""
    fields = {
        "global_address": "base",
        "rank": 1,
        "elemtype": code,
        "swizzle_mode": swizzle,
        "fill_mode": fill,
    }
    axes = {
        "box_dim": box,
        "global_dim": (112 // size, 14),
        "element_stride": (1, step),
        "global_stride": (128,),
    }
    replace = list(fields.items())
    replace += [
        (field, f"{axis}, {value}") for field, values in axes.items() for axis, value in enumerate(values)
    ]
    width = {"global_address": 64, "global_stride": 64}
    text = ".reg .b64 base, map; .reg .b32 draft, barrier, tries; .reg .pred first, warp, done;"
    text += "mul.wide.u32 base, %thread, 16; sub.u64 base, %cell, base; add.u64 map, base, 1920;"
    text += f"add.u32 draft, %shared, {REGION}; add.u32 barrier, %shared, {2 * REGION};"
    text += "setp.eq.u32 first, %thread, 0; setp.lt.u32 warp, %thread, 32; st.global.v4.b32 [%cell], ?f32*4;"
    text += f"st.shared.v4.b32 [%own], ?f32*4; st.shared.v4.b32 [%own+{REGION}], {{0, 0, 0, 0}}; "
    text += "fence.proxy.async; bar.sync 0;"
    for field, value in replace:
        text += f"@first tensormap.replace.tile.{field}.shared::cta.b1024.b{width.get(field, 32)} "
        text += f"[draft], {value};"
    text += "@first mbarrier.init.shared.b64 [barrier], 1; bar.sync 0;"
    text += "@warp tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
    text += "[map], [draft], 128;"
    text += "bar.sync 0; fence.proxy.tensormap::generic.acquire.gpu [map], 128; fence.proxy.async;"
    tensor = f"[map, {{{corner[0]}, {corner[1]}}}]"
    if stores:
        text += f"@first cp.{stores}.bulk_group {tensor}, [%shared]; cp.async.bulk.commit_group; "
        text += "cp.async.bulk.wait_group 0;"
        return (
            text
            + "bar.sync 0; and.b32 tries, %thread, 63; mad.wide.u32 base, tries, 16, base; "
            + "ld.volatile.global.v4.b32 =f32*4, [base];"
        )
    text += f"@first mbarrier.arrive.expect_tx.shared.b64 _, [barrier], {box[0] * -(-box[1] // step) * size};"
    text += "@first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
    text += f"[%shared], {tensor}, [barrier];"
    text += "mov.u32 tries, 0; again: mbarrier.test_wait.parity.shared.b64 done, [barrier], 0; "
    text += "add.u32 tries, tries, 1;"
    text += "mov.pred =pred, done; setp.gt.or.u32 done, tries, 20000, done; @!done bra again;"
    return text + "ld.shared.v4.b32 =b32*4, [%own]; bar.sync 0; @first mbarrier.inval.shared.b64 [barrier];"


def _tensor_copies():
    tile = "async.bulk.tensor.2d.global.shared::cta"
    variants = [
        *({"swizzle": mode, "box": (4 << mode, 12)} for mode in range(4)),
        {"swizzle": 3, "box": (8, 12)},
        {"corner": (-4, -3)},
        {"step": 3},
        *({"code": code, "size": size, "fill": 1, "corner": (96 // size, 10), "box": (32 // size, 8)}
          for code, size in ((6, 2), (7, 4), (8, 4), (9, 8), (10, 2), (11, 4), (12, 4))),
        *({"code": code} for code in (8, 11, 12)),
        {"stores": tile, "corner": (24, 2)},
        {"stores": tile, "swizzle": 2, "box": (16, 8)},
        *({"stores": f"reduce.{tile}.{operation}", "code": code}
          for operation, code in (("add", 7), ("add", 8), ("min", 3), ("max", 2))),
    ]  # fmt: skip
    for options in variants:
        yield f"cp.async.bulk.tensor {options}", _tensor_copy(**options)


def forms():
    return itertools.chain(_mma(), _matrices(), _wmma(), _wgmma(), _copies(), _tensor_copies())
