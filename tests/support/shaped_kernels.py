"""Seeded kernels of any length, for the scalarizer and the targets that take only some shapes."""

import random
import re

import lanefit
from lanefit.ir.module import Module

INTEGERS = ("i8", "i16", "i32", "i64")
FLOATS = ("half", "float", "double")
_BITS = {"half": 16, "float": 32, "double": 64}

SCALE = """
define void @f(ptr %out, ptr %in, i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %from = getelementptr [5 x float], ptr %in, i32 %i
  %to = getelementptr [5 x float], ptr %out, i32 %i
  %x = load <5 x float>, ptr %from, align 4
  %y = fmul <5 x float> %x, splat (float 3.0)
  %z = fadd <5 x float> %y, zeroinitializer
  store <5 x float> %z, ptr %to, align 4
  %next = add i32 %i, 1
  %more = icmp slt i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}
"""


def _binary(op):
    return f"%r = {op} $T %x, %y"


def _intrinsic(name, operands="$T %x, $T %y"):
    return f"%r = call $T @llvm.{name}({operands})"


def _reduction(name, start="", flags=""):
    return (
        f"%s = call {flags} $E @llvm.vector.reduce.{name}({start}$T %x)\n"
        "%r = insertelement $T %y, $E %s, i32 $LANE"
    )


_INDEX = "%f = extractelement $I %yi, i32 0\n%i = urem $W %f, $N\n"
_LOOP = """br label %loop
loop:
%r = phi $T [ %x, %entry ], [ %next, %loop ]
%n = phi i32 [ 0, %entry ], [ %n1, %loop ]
%next = shufflevector $T %r, $T %y, <$N x i32> $SHUFFLE
%n1 = add i32 %n, 1
%more = icmp ult i32 %n1, 3
br i1 %more, label %loop, label %done
done:"""
_WALK = """%slot = alloca [3 x $T]
br label %loop
loop:
%p = phi ptr [ %slot, %entry ], [ %next, %loop ]
%v = phi $T [ %x, %entry ], [ %y, %loop ]
%n = phi i32 [ 0, %entry ], [ %n1, %loop ]
store $T %v, ptr %p
%next = getelementptr $T, ptr %p, i32 1
%n1 = add i32 %n, 1
%more = icmp ult i32 %n1, 3
br i1 %more, label %loop, label %done
done:
%q = getelementptr $T, ptr %p, i32 -2
%r = load $T, ptr %q"""

# Each computes %r from %x and %y. %xi and %yi are their bits, and %m is a mask.
ANY_ELEMENT = {
    "select": "%r = select $M %m, $T %x, $T %y",
    "uniform select": "%c = extractelement $M %m, i32 $LANE\n%r = select i1 %c, $T %x, $T %y",
    "freeze": "%r = freeze $T %x",
    "shuffle": "%r = shufflevector $T %x, $T %y, <$N x i32> $SHUFFLE",
    "reverse": _intrinsic("vector.reverse", "$T %x"),
    "run-time index": _INDEX + "%s = extractelement $T %x, $W %i\n"
    "%r = insertelement $T %y, $E %s, $W %i",
    "loop": _LOOP,
    "bytes": "%b = bitcast $T %x to <$BYTES x i8>\n%c = add <$BYTES x i8> %b, splat (i8 3)\n"
    "%r = bitcast <$BYTES x i8> %c to $T",
    "mask bits": "%b = bitcast $M %m to i$N\n%c = add i$N %b, 1\n%k = bitcast i$N %c to $M\n"
    "%r = select $M %k, $T %x, $T %y",
    "mask logic": "%k = shufflevector $M %m, $M %m, <$N x i32> $SHUFFLE\n%l = xor $M %k, %m\n"
    "%c = call i1 @llvm.vector.reduce.or($M %l)\n%r = select i1 %c, $T %x, $T %y",
    "mask in memory": "store $M %m, $P $OUT, align 1\n%k = load $M, $P $OUT, align 1\n"
    "%r = select $M %k, $T %x, $T %y",
    "masked load": _intrinsic("masked.load", "$P align $SIZE $A, $M %m, $T %y"),
    "masked store": "call void @llvm.masked.store($T %y, $P align $SIZE $A, $M %m)\n"
    "%r = load $T, $P $A, align $SIZE",
    "expanding load": "%slot = alloca $T\nstore $T %x, ptr %slot\n"
    + _intrinsic("masked.expandload", "ptr align $SIZE %slot, $M %m, $T %y"),
    "walking pointer": _WALK,
    "gather": "%p = getelementptr $E, $P $A, <$N x i32> $PERMUTATION\n"
    + _intrinsic("masked.gather", "<$N x $P> align $SIZE %p, $M %m, $T %y"),
    "compress": _intrinsic("experimental.vector.compress", "$T %x, $M %m, $T %y"),
    "stack array": "%slot = alloca [2 x $T]\nstore $T %x, ptr %slot\n"
    "%p = getelementptr $T, ptr %slot, i32 1\nstore $T %y, ptr %p\n"
    "%c = extractelement $M %m, i32 0\n%i = zext i1 %c to i32\n"
    "%q = getelementptr [2 x $T], ptr %slot, i32 0, i32 %i\n%r = load $T, ptr %q",
    "stack struct": "%slot = alloca [2 x {i8, $T, i32}]\n"
    "store [2 x {i8, $T, i32}] zeroinitializer, ptr %slot\n"
    "%c = extractelement $M %m, i32 0\n%i = zext i1 %c to i32\n"
    "%p = getelementptr [2 x {i8, $T, i32}], ptr %slot, i32 0, i32 %i, i32 1\n"
    "store $T %x, ptr %p\n%q = getelementptr [2 x {i8, $T, i32}], ptr %slot, i32 0, i32 1\n"
    "%s = load {i8, $T, i32}, ptr %q\n%r = extractvalue {i8, $T, i32} %s, 1",
    "call": "%s = call {i32, $T} @pick($T %x, $M %m, i32 7, $T %y)\n"
    "%r = extractvalue {i32, $T} %s, 1",
    "call by pointer": "%slot = alloca $T\nstore $T %x, ptr %slot\n"
    "%r = call $T @exchange(ptr %slot, $T %y)",
}
_HELPERS = {
    "@pick": """define internal {i32, $T} @pick($T noundef %x, $M %m, i32 %n, $T %y) noinline {
%r = select $M %m, $T %x, $T %y
%s = insertvalue {i32, $T} poison, i32 %n, 0
%t = insertvalue {i32, $T} %s, $T %r, 1
ret {i32, $T} %t
}""",
    "@exchange": """define internal $T @exchange(ptr %p, $T %new) noinline {
%old = load $T, ptr %p
store $T %new, ptr %p
ret $T %old
}""",
}
_AMOUNT = "%a = and $T %y, splat ($E 7)\n"
_DIVISOR = "%p = lshr $T %y, splat ($E 3)\n%d = or $T %p, splat ($E 1)\n"
ON_INTEGERS = {
    **{op: _binary(op) for op in ("add", "sub", "mul", "and", "xor")},
    **{op: f"{_AMOUNT}%r = {op} $T %x, %a" for op in ("shl", "lshr", "ashr")},
    **{op: f"{_DIVISOR}%r = {op} $T %x, %d" for op in ("udiv", "sdiv", "srem")},
    "by seven": "%r = udiv $T %x, splat ($E 7)",
    **{op: _intrinsic(op) for op in "smax umin sadd.sat uadd.sat ssub.sat usub.sat scmp".split()},
    **{op: _AMOUNT + _intrinsic(op, "$T %x, $T %a") for op in ("sshl.sat", "ushl.sat")},
    **{op: _intrinsic(op, "$T %x") for op in ("ctpop", "bitreverse", "bswap")},
    **{
        op: f"{_AMOUNT}%s = {shift} $T %x, %a\n" + _intrinsic(op, "$T %s, i1 false")
        for op, shift in (("ctlz", "lshr"), ("cttz", "shl"), ("abs", "ashr"))
    },
    "fshl": _intrinsic("fshl", "$T %x, $T %y, $T %y"),
    **{
        op: f"%p = call {{$T, $M}} @llvm.{op}.with.overflow($T %x, $T %y)\n"
        "%v = extractvalue {$T, $M} %p, 0\n%o = extractvalue {$T, $M} %p, 1\n"
        "%r = select $M %o, $T %y, $T %v"
        for op in ("sadd", "umul")
    },
    **{f"reduce {op}": _reduction(op) for op in ("add", "mul", "xor", "smin", "umax")},
    "sign mask": "%r = sext $M %m to $T",
    "narrow": "%n = trunc $T %x to <$N x i5>\n%s = mul <$N x i5> %n, %n\n"
    "%r = sext <$N x i5> %s to $T",
    "nibbles": "%t = trunc $T %x to <$N x i4>\nstore <$N x i4> %t, $P $OUT, align 1\n"
    "%n = load <$N x i4>, $P $OUT, align 1\n%r = zext <$N x i4> %n to $T",
    "to float": "%f = sitofp $T %x to <$N x float>\n%g = fmul <$N x float> %f, splat (float 0.75)\n"
    + _intrinsic("fptoui.sat", "<$N x float> %g"),
}
ON_FLOATS = {
    **{op: _binary(op) for op in ("fadd", "fmul", "fdiv")},
    "fneg": "%r = fneg $T %x",
    **{op: _intrinsic(op) for op in "minnum maximum minimumnum copysign".split()},
    **{op: _intrinsic(op, "$T %x") for op in "sqrt fabs floor round rint".split()},
    "fma": _intrinsic("fma", "$T %x, $T %y, $T %y"),
    **{
        p: f"%c = fcmp {p} $T %x, %y\n%r = select $M %c, $T %x, $T %y"
        for p in ("olt", "ord", "uno")
    },
    "saturate": "%i = call <$N x i16> @llvm.fptosi.sat($T %x)\n%r = sitofp <$N x i16> %i to $T",
    "ldexp": "%n = ashr $I %yi, splat ($W $FRACTION)\n" + _intrinsic("ldexp", "$T %x, $I %n"),
    "frexp": "%p = call {$T, $I} @llvm.frexp($T %x)\n%f = extractvalue {$T, $I} %p, 0\n"
    "%e = extractvalue {$T, $I} %p, 1\n%n = sitofp $I %e to $T\n%r = select $M %m, $T %f, $T %n",
    "modf": "%p = call {$T, $T} @llvm.modf($T %x)\n%f = extractvalue {$T, $T} %p, 0\n"
    "%w = extractvalue {$T, $T} %p, 1\n%r = select $M %m, $T %f, $T %w",
    "ordered sum": _reduction("fadd", "$E 1.0, "),
    **{f"reduce {op}": _reduction(op) for op in ("fmin", "fmaximum")},
}
OPERATIONS = ANY_ELEMENT | ON_INTEGERS | ON_FLOATS

_TRIPLES = {
    "opencl": "spirv64-unknown-unknown",
    "vulkan": "spirv1.6-unknown-vulkan1.3-compute",
    "cpu": "x86_64-unknown-linux-gnu",
}


def elements_for(operation):
    if operation in ANY_ELEMENT or operation not in OPERATIONS:
        return INTEGERS + FLOATS
    return FLOATS if operation in ON_FLOATS else INTEGERS[operation == "bswap" :]


def samples(seed, rounds=1, chains=20):
    """Every operation and some chains on a random element. The lane counts cover 1 to 40."""
    chance = random.Random(seed)
    counts = chance.sample(range(1, 41), 40)
    for n, operation in enumerate([*OPERATIONS] * rounds + [*range(chains)]):
        yield operation, chance.choice(elements_for(operation)), counts[n % 40]


def _bits(element):
    return _BITS.get(element) or int(element[1:])


class _Chain:
    """Random operations on each other's results, in changing elements and lengths."""

    def __init__(self, element, count, chance):
        self.chance, self.lines = chance, []
        self.values = {(count, element): ["%x", "%y"], (count, "i1"): ["%m"]}
        self.last, self.shape = "%x", (count, element)
        steps = (self.arithmetic, self.convert, self.convert, self.move, self.recast, self.choose)
        for _ in range(8):
            chance.choice(steps)()
        self.convert(element)
        self.move(count)
        self.lines.append(f"%r = select $M %m, $T {self.last}, $T %y")

    @property
    def type(self):
        return "<{} x {}>".format(*self.shape)

    def add(self, text, count=None, element=None):
        self.shape = count or self.shape[0], element or self.shape[1]
        self.last = f"%c{len(self.lines)}"
        self.lines.append(f"{self.last} = {text}")
        self.values.setdefault(self.shape, []).append(self.last)

    def other(self):
        count, element = self.shape
        if self.chance.random() < 0.6:
            return self.chance.choice(self.values[self.shape])
        pool = self.chance.sample((0, 0, 1, 1, -1, 2, 5), self.chance.choice((1, 4)))
        lanes = (self.chance.choice(pool) for _ in range(count))
        spelt = (float(n) if element in FLOATS else n & (1 << _bits(element)) - 1 for n in lanes)
        return "<" + ", ".join(f"{element} {n}" for n in spelt) + ">"

    def arithmetic(self):
        ops = "fadd fsub fmul" if self.shape[1] in FLOATS else "add sub mul and or xor"
        self.add(f"{self.chance.choice(ops.split())} {self.type} {self.last}, {self.other()}")

    def convert(self, new=None):
        old, new = self.shape[1], new or self.chance.choice(("i1", *INTEGERS, *INTEGERS, *FLOATS))
        operand, result = f"{self.type} {self.last}", f"<{self.shape[0]} x {new}>"
        grows, sign = _bits(new) > _bits(old), self.chance.choice("su")
        if old in FLOATS and new not in FLOATS:
            self.add(f"call {result} @llvm.fpto{sign}i.sat({operand})", element=new)
        elif old != new:
            op = f"{sign.replace('u', 'z')}ext" if grows else "trunc"
            if new in FLOATS:
                op = f"{sign}itofp" if old not in FLOATS else "fpext" if grows else "fptrunc"
            self.add(f"{op} {operand} to {result}", element=new)

    def move(self, count=None):
        count, own = count or self.chance.randint(1, 40), self.shape[0]
        mask = _indices(self.chance.choices(range(self.chance.choice((1, own, 2 * own))), k=count))
        operands = f"{self.type} {self.last}, {self.type} {self.other()}"
        self.add(f"shufflevector {operands}, <{count} x i32> {mask}", count)

    def recast(self):
        total, new = self.shape[0] * _bits(self.shape[1]), self.chance.choice(("i1", *INTEGERS))
        count, rest = divmod(total, _bits(new))
        if not rest and count <= 80 and self.shape[1] not in FLOATS:  # a NaN's bits are open
            self.add(f"bitcast {self.type} {self.last} to <{count} x {new}>", count, new)

    def choose(self):
        type_, value, element, other = self.type, self.last, self.shape[1], self.other()
        tests = ("fcmp olt", "fcmp une") if element in FLOATS else ("icmp slt", "icmp eq")
        self.add(f"{self.chance.choice(tests)} {type_} {value}, {self.other()}", element="i1")
        operands = f"{self.type} {self.last}, {type_} {value}, {type_} {other}"
        self.add(f"select {operands}", element=element)


def kernel(flavour, operation, element, count):
    """A module whose @kernel stores the operation's result. A shader has globals for buffers.

    An operation that is a number is the seed of a random chain.
    """
    chance, bits = random.Random(f"{operation} {element} {count}"), _bits(element)
    head = "define spir_kernel void" if flavour == "opencl" else "define void"
    parameters, globals_ = "$P noalias $OUT, $P noalias $A, $P noalias $B", ""
    if flavour == "vulkan":
        parameters = ""
        globals_ = "\n".join(_global(name, element, count, chance) for name in ("$A", "$B", "$OUT"))
    body = OPERATIONS.get(operation) or "\n".join(_Chain(element, count, chance).lines)
    helpers = "\n".join(text for name, text in _HELPERS.items() if name in body)
    attributes = '"hlsl.numthreads"="1,1,1" "hlsl.shader"="compute"' * (flavour == "vulkan")
    text = f"""target triple = "{_TRIPLES[flavour]}"
{globals_}
{helpers}
{head} @kernel({parameters}) {attributes} {{
entry:
%x = load $T, $P $A, align $SIZE
%y = load $T, $P $B, align $SIZE
%xi = bitcast $T %x to $I
%yi = bitcast $T %y to $I
%m = icmp slt $I %xi, %yi
{body}
store $T %r, $P $OUT, align $SIZE
ret void
}}
"""
    prefix = "@" if flavour == "vulkan" else "%buffer."
    words = {
        "T": f"<{count} x {element}>",
        "I": f"<{count} x i{bits}>",
        "M": f"<{count} x i1>",
        "E": element,
        "W": f"i{bits}",
        "N": count,
        "P": {"opencl": "ptr addrspace(1)", "vulkan": "ptr addrspace(10)", "cpu": "ptr"}[flavour],
        "FRACTION": {16: 9, 32: 22, 64: 51}.get(bits),
        "SIZE": bits // 8,
        "BYTES": count * bits // 8,
        "LANE": chance.randrange(count),
        "SHUFFLE": _indices(chance.choices(range(2 * count), k=count)),
        "PERMUTATION": _indices(chance.sample(range(count), count)),
        **{name: prefix + name.lower() for name in ("A", "B", "OUT")},
    }
    return re.sub(r"\$([A-Z]+)", lambda word: str(words[word[1]]), text)


def _indices(values):
    return "<" + ", ".join(f"i32 {value}" for value in values) + ">"


def _global(name, element, count, chance):
    """An array, a vector, or a vector at the start of a struct."""
    if element in FLOATS:
        values = [f"{chance.randrange(-400, 400) / 8}" for _ in range(count)]
    else:
        values = [chance.getrandbits(int(element[1:])) for _ in range(count)]
    items = ", ".join(f"$E {value}" for value in values)
    forms = (f"[$N x $E] [{items}]", f"$T <{items}>", f"{{$T, i8}} {{$T <{items}>, i8 1}}")
    return f"{name} = internal addrspace(10) global {chance.choice(forms)}"


def with_probe(shader, element, count):
    """The shader with a function that runs it and copies out its result."""
    size = count * _bits(element) // 8
    return f"""{shader}
define void @probe(ptr %result) {{
  call void @kernel()
  call void @llvm.memcpy(ptr %result, ptr addrspace(10) @out, i64 {size}, i1 false)
  ret void
}}
"""


def together(modules):
    """One module of several that share a triple; the names in the nth end in `.n`."""
    own = re.compile(r"@(?!llvm\.|_Z)\w+")
    numbered = "\n".join(own.sub(rf"\g<0>.{n}", text) for n, text in enumerate(modules))
    shared = re.compile(r"^(?:target|declare) .*", re.MULTILINE)
    return "\n".join([*dict.fromkeys(shared.findall(numbered)), shared.sub("", numbered)])


def assert_same(original, changed, stem=""):
    """Every function whose name starts with `stem` ran in the reference, and agreed."""
    names = re.findall(rf"define (?!internal|private)[^@]*@({stem}[\w.]*)", original)
    report = lanefit.verify(original, against=changed, functions=names, cases=2)
    assert {verdict.status for verdict in report.verdicts} == {"same"}, report


def instructions(text):
    return [inst for each in Module(text).definitions() for inst in each.parse().instructions()]


def vector_types(text):
    """The lane count and element of every vector that a module mentions, shuffle masks apart."""
    text = re.sub(r"(shufflevector .*), <\d+ x i32> (?:<.*>|\w+)", r"\1", text)
    return {(int(n), element) for n, element in re.findall(r"<(\d+) x ([^>]+)>", text)}
