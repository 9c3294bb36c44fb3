"""Every instruction form that is run on both a card and the emulator, by name.

In a form's text, `=type` is a result, `?type` an operand, and `~type` a register of a matrix; `*4` makes a
vector. %cell is the address of 16 bytes of the thread's own, and %shared that of 16 KiB. The patterns spell
more forms than PTX has: benchmarks/ptx_agreement.py keeps those that the assembler takes.
"""

import itertools
import re

from tests.harness.emulator.ptx import matrix_forms

INTEGER = "{u16,u32,u64,s16,s32,s64}"
BITS = "{b16,b32,b64}"
HALF = "{f16,f16x2,bf16,bf16x2}"
FLOAT = "{f32,f64,f16,f16x2,bf16,bf16x2}"
NUMBER = "{u8,u16,u32,u64,s8,s16,s32,s64,f16,bf16,f32,f64}"
ROUNDING = "{,.rn,.rz,.rm,.rp}"
COMPARISON = "{eq,ne,lt,le,gt,ge,lo,ls,hi,hs,equ,neu,ltu,leu,gtu,geu,num,nan}"
_TYPE = re.compile(r"\.((?:[busf]|bf|tf)\d+(?:x2)?|e\dm\dx2|pred)\b")

# Each with the types of its result and operands. A digit stands for that type among its suffixes.
PATTERNS = [
    (f"{{add,sub}}{{,.sat}}.{INTEGER}", "0 0 0"),
    ("{add,min,max}{,.relu}.{u16x2,s16x2}", "0 0 0"),
    (f"{{min,max,div,rem}}{{,.relu}}.{INTEGER}", "0 0 0"),
    (f"{{mul,mul24}}.{{lo,hi}}.{INTEGER}", "0 0 0"),
    (f"{{mad,mad24}}.{{lo,hi}}{{,.sat}}.{INTEGER}", "0 0 0 0"),
    ("mul.wide.{u16,s16}", "b32 0 0"),
    ("mul.wide.{u32,s32}", "b64 0 0"),
    ("mad.wide.{u16,s16}", "b32 0 0 b32"),
    ("mad.wide.{u32,s32}", "b64 0 0 b64"),
    (f"sad.{INTEGER}", "0 0 0 0"),
    (f"{{abs,neg}}.{INTEGER}", "0 0"),
    ("{dp4a,dp2a.lo,dp2a.hi}.{u32,s32}.{u32,s32}", "b32 0 1 b32"),
    ("{vadd,vsub,vavrg,vabsdiff,vmin,vmax}{2,4}.{u32,s32}.{u32,s32}.{u32,s32}{,.sat,.add}", "0 1 2 b32"),
    ("vset{2,4}.{u32,s32}.{u32,s32}.{eq,ne,lt,le,gt,ge}{,.add}", "b32 0 1 b32"),
    ("{and,or,xor}.{pred,b16,b32,b64}", "0 0 0"),
    ("{not,cnot,brev,mov}.{pred,b16,b32,b64}", "0 0"),
    ("{popc,clz}.{b32,b64}", "b32 0"),
    ("bfind{,.shiftamt}.{u32,u64,s32,s64}", "b32 0"),
    ("bfe.{u32,u64,s32,s64}", "0 0 count count"),
    ("bfi.{b32,b64}", "0 0 0 count count"),
    ("{shl,shr}.{b16,b32,b64,u16,u32,u64,s16,s32,s64}", "0 0 count"),
    ("shf.{l,r}.{clamp,wrap}.b32", "0 0 0 count"),
    ("szext.{clamp,wrap}.{u32,s32}", "0 0 count"),
    ("bmsk.{clamp,wrap}.b32", "0 count count"),
    ("prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}", "0 0 0 0"),
    (f"{{add,sub,mul}}{ROUNDING}{{,.ftz}}{{,.sat}}.{FLOAT}", "0 0 0"),
    (f"{{fma,mad}}{ROUNDING}{{,.ftz}}{{,.sat}}.{{f32,f64}}", "0 0 0 0"),
    (f"fma.rn{{,.ftz}}{{,.sat,.relu}}.{HALF}", "0 0 0 0"),
    ("div.{approx,full,rn,rz,rm,rp}{,.ftz}.{f32,f64}", "0 0 0"),
    ("{rcp,sqrt}.{approx,rn,rz,rm,rp}{,.ftz}.{f32,f64}", "0 0"),
    (f"{{rsqrt,sin,cos,lg2,ex2,tanh}}.approx{{,.ftz}}.{FLOAT}", "0 0"),
    (f"{{abs,neg}}{{,.ftz}}.{FLOAT}", "0 0"),
    (f"{{min,max}}{{,.ftz}}{{,.NaN}}{{,.xorsign.abs}}.{FLOAT}", "0 0 0"),
    ("copysign.{f32,f64}", "0 0 0"),
    ("testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64}", "pred 0"),
    (f"setp.{COMPARISON}{{,.ftz}}.{{b16,b32,b64,u16,u32,u64,s16,s32,s64,f16,bf16,f32,f64}}", "pred 0 0"),
    ("setp.{lt,neu}.{and,or,xor}.{s32,f32,f16}", "pred 0 0 pred"),
    (f"set.{{eq,gtu,le}}{{,.ftz}}.{{u16,u32,s32,f32,f16,bf16,f16x2,bf16x2}}.{{s32,u64,{FLOAT[1:]}", "0 1 1"),
    ("selp.{b16,u32,s64,f32,f64}", "0 0 0 pred"),
    ("slct{,.ftz}.{b16,u32,f64}.{s32,f32}", "0 0 0 1"),
    (f"cvt{{,.rn,.rz,.rm,.rp,.rni,.rzi,.rmi,.rpi}}{{,.ftz}}{{,.sat}}.{NUMBER}.{NUMBER}", "0 1"),
    ("cvt.{rn,rz}{.relu,.satfinite,.relu.satfinite}.{f16,bf16}.f32", "0 1"),
    ("cvt.{rn,rz,rna}{,.relu}{,.satfinite}.tf32.f32", "0 1"),
    ("cvt.{rn,rz}{,.relu}{,.satfinite}.{f16x2,bf16x2,e4m3x2,e5m2x2}.f32", "0 1 1"),
    ("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f16x2", "0 1"),
    ("cvt.rn{,.relu}.f16x2.{e4m3x2,e5m2x2}", "0 1"),
    ("cvt.pack.sat.{u16,s16}.s32", "b32 1 1"),
    ("cvt.pack.sat.{u8,s8,u4,s4,u2,s2}.s32.b32", "b32 1 1 2"),
]


def spelled(pattern):
    pieces = re.split(r"\{(.*?)\}", pattern)
    choices = (piece.split(",") if index % 2 else [piece] for index, piece in enumerate(pieces))
    return map("".join, itertools.product(*choices))


def _plain():
    for pattern, signature in PATTERNS:
        for name in spelled(pattern):
            types = _TYPE.findall(name)
            result, *sources = (types[int(each)] if each.isdigit() else each for each in signature.split())
            yield name, f"{name} ={result}, {', '.join(f'?{each}' for each in sources)};"


def _last_type(name):
    return _TYPE.findall(name)[-1]


def _with_several_results():
    for name in spelled(f"setp.{{lt,geu}}{{,.ftz}}.{{s32,f32,{HALF[1:]}"):
        yield f"{name} p|q", f"{name} =pred|=pred, ?{_last_type(name)}, ?{_last_type(name)};"
    yield "setp.lt.and.s32 p|q, !c", "setp.lt.and.s32 =pred|=pred, ?s32, ?s32, !?pred;"
    for name in spelled("{add,sub,mad.lo,mad.hi}.cc.{u32,s32,u64,s64}"):
        kind, carried = _last_type(name), f"{name[:3]}c{name[3:]}"
        operands = ", ".join([f"={kind}", *[f"?{kind}"] * (3 if name[0] == "m" else 2)])
        chain = (name, carried, carried.replace(".cc", ""))
        yield f"{name} chain", "".join(f"{each} {operands};" for each in chain)
    yield "sub.cc then addc", "sub.cc.u32 =u32, ?u32, ?u32; addc.u32 =u32, 0, 0;"
    yield "add.cc then subc", "add.cc.u32 =u32, ?u32, ?u32; subc.u32 =u32, 0, 0;"
    for whole, part, count in (("b32", "b16", 2), ("b64", "b32", 2), ("b64", "b16", 4)):
        yield f"mov.{whole} of {part}", f"mov.{whole} ={whole}, ?{part}*{count};"
        yield f"mov.{whole} to {part}", f"mov.{whole} ={part}*{count}, ?{whole};"
    for table in (0x1E, 0x80, 0x96, 0xCA, 0xE8, 0xEA):
        yield f"lop3.b32 {table:#x}", f"lop3.b32 =b32, ?b32, ?b32, ?b32, {table};"
    for offset in (-3, -1, 0, 1, 4):
        yield f"fns.b32 {offset}", f"fns.b32 =b32, ?b32, ?lane, {offset};"


def _collectives():
    for name in spelled("shfl.sync.{up,down,bfly,idx}.b32"):
        for segment in (0, 0x1F, 0x181F, 0x1800, 0x100F, 0x0A13):
            yield f"{name} {segment:#x}", f"{name} =b32|=pred, ?b32, ?count, {segment}, -1;"
    rare = ".reg .pred p; setp.lt.u32 p, ?count, 68;"
    for name in spelled("vote.sync.{all.pred,any.pred,uni.pred,ballot.b32}"):
        yield name, f"{rare} {name} ={_last_type(name)}, p, -1; {name} ={_last_type(name)}, !p, -1;"
    for kind in ("b32", "b64"):
        few = f".reg .{kind} v; shr.{kind} v, ?{kind}, {int(kind[1:]) - 2};"
        yield f"match.any.sync.{kind}", f"{few} match.any.sync.{kind} =b32, v, -1;"
        yield f"match.all.sync.{kind}", f"{few} match.all.sync.{kind} =b32|=pred, v, -1;"
    for name in spelled("redux.sync.{add,min,max,and,or,xor}.{u32,s32,b32}"):
        yield name, f"{name} =b32, ?b32, -1;"
    yield "elect.sync", "elect.sync =b32|=pred, -1;"
    for name in spelled("bar.red.{popc.u32,and.pred,or.pred}"):
        yield name, f"{rare} {name} ={_last_type(name)}, 1, p;"
    for name in spelled(
        "%{laneid,tid.x,ntid.x,ctaid.x,nctaid.x,lanemask_eq,lanemask_lt,lanemask_le,lanemask_gt,lanemask_ge}"
    ):
        yield f"mov {name}", f"mov.u32 =u32, {name};"


def _memory():
    operations = "{add,min,max,inc,dec,and,or,xor,exch,cas}{,.noftz}"
    types = "{b16,b32,b64,u32,s32,u64,s64,f32,f64,f16,f16x2,bf16,bf16x2}"
    for space, cell in (("global", "[%cell]"), ("shared", "[%own]")):
        for name in spelled(f"{{atom,red}}.{space}.{operations}.{types}"):
            kind = _last_type(name)
            bits = {"f16": "b16", "bf16": "b16", "f16x2": "b32", "bf16x2": "b32"}.get(kind, kind)
            operands = [f"={kind}"] * (name[0] == "a") + [cell] + [f"?{kind}"] * (1 + (".cas" in name))
            before, after = f"st.{space}.{bits} {cell}, ?{kind};", f"ld.{space}.{bits} ={kind}, {cell};"
            yield name, f"{before} {name} {', '.join(operands)}; {after}"
        for kind, wide in itertools.product(("u8", "s8", "u16", "s16", "u32", "s32"), ("b32", "b64")):
            yield (
                f"ld.{space}.{kind} to {wide}",
                f"st.{space}.{kind} {cell}, ?{wide}; ld.volatile.{space}.{kind} ={wide}, {cell};",
            )
    for name in spelled("atom.global.{add,min,max}{,.noftz}.{v2,v4}.{f32,f16,bf16,f16x2,bf16x2}"):
        kind, count = _last_type(name), name.split(".")[-2]
        vector, bits = f"{kind}*{count[1]}", "b16" if kind in ("f16", "bf16") else "b32"
        before, after = f"st.{count}.{bits} [%cell], ?{vector};", f"ld.{count}.{bits} ={vector}, [%cell];"
        yield name, f"{before} {name} ={vector}, [%cell], ?{vector}; {after}"


FORMS = dict(
    itertools.chain(_plain(), _with_several_results(), _collectives(), _memory(), matrix_forms.forms())
)
