"""Small functions that between them reach every rule for HVX, at any lane count and width.

In a body, `T` is the vector type, `E` its element, `M` its mask, `W` the vector of double the
width, and `K(n)` a splat. `%x`, `%y` and `%z` are loaded; the last value is stored.
"""

import random
import re

BINARY = "add sub mul and or xor".split()
CALLS = "smin smax umin umax sadd.sat ssub.sat uadd.sat usub.sat".split()
RELATIONS = "eq ne slt sle sgt sge ult ule ugt uge".split()
REDUCTIONS = "add mul and or xor smin smax umin umax".split()
SHIFTS = "shl lshr ashr".split()
LESS = "%m = icmp slt T %x, %y; "


def arithmetic(bits):
    yield from (f"T {op} T %x, %y" for op in BINARY)
    yield from (f"T call T @llvm.{op}(T %x, T %y)" for op in CALLS)
    yield from (f"T call T @llvm.{op}(T %x, i1 false)" for op in ("abs", "ctlz", "cttz"))
    yield from (f"T call T @llvm.{op}(T %x)" for op in ("ctpop", "bitreverse"))
    yield from ["T call T @llvm.bswap(T %x)"] * (bits > 8)
    yield from (f"T mul T %x, K({n})" for n in (3, -7, 200, 30000, 0x12345679))
    yield "%p = mul T %x, %y; %q = mul T %z, K(5); %s = sub T %q, %p; T add T %s, %x"
    for op in SHIFTS:
        yield from (f"T {op} T %x, K({n})" for n in (1, bits // 2, bits - 3))
        yield f"%n = and T %y, K({bits - 1}); T {op} T %x, %n"
        yield f"%n = and T %splat, K({bits - 1}); T {op} T %x, %n"
    for op in ("fshl", "fshr"):
        for rest in ("%y, T %z", "%x, T %z", "%x, T K(8)", "%x, T K(5)", "%y, T K(3)"):
            yield f"T call T @llvm.{op}(T %x, T {rest})"
    yield "%o = call {T, M} @llvm.umul.with.overflow(T %x, T %y); M extractvalue {T, M} %o, 1"
    yield "%o = call {T, M} @llvm.smul.with.overflow(T %x, T %y); M extractvalue {T, M} %o, 1"


def division(bits):
    nonzero = (
        f"%n = and T %z, K({bits - 1}); %e = lshr T %y, %n; %d = call T @llvm.umax(T %e, T K(1)); "
    )
    yield from (f"{nonzero}T {op} T %x, %d" for op in ("udiv", "urem"))
    yield f"{nonzero}%h = lshr T %x, K({bits // 2}); T udiv T %h, %d"
    yield f"{nonzero}%h = ashr T %x, K(1); T sdiv T %h, %d"
    yield from (f"T {op} T %x, K({n})" for op in ("udiv", "srem") for n in (7, 100))
    yield "%d = or T %splat, K(1); T urem T %x, %d"


def masks(bits):
    yield from (f"%m = icmp {each} T %x, %y; T select M %m, T %z, T %x" for each in RELATIONS)
    yield from (f"{LESS}T {op} M %m to T" for op in ("zext", "sext"))
    yield from (f"{LESS}%k = icmp uge T %z, %y; M {op} M %m, %k" for op in ("and", "or", "xor"))
    yield from (f"{LESS}i1 call i1 @llvm.vector.reduce.{op}(M %m)" for op in ("and", "or", "xor"))
    yield f"{LESS}%s = add T %z, %y; T select M %m, T %s, T %z"
    yield f"{LESS}%s = select M %m, T K(0), T %y; T sub T %z, %s"
    yield f"{LESS}iN bitcast M %m to iN"
    yield f"{LESS}%i = bitcast M %m to iN; iN call iN @llvm.ctpop(iN %i)"
    yield f"{LESS}%s = shufflevector M %m, M poison, SCRAMBLE; T select M %s, T %x, T %z"
    yield f"{LESS}%s = insertelement M %m, i1 true, i32 %lane; T select M %s, T %x, T %z"
    yield f"{LESS}i1 extractelement M %m, i32 %lane"
    yield "%i = load iN, ptr %c, align 1; %m = bitcast iN %i to M; T select M %m, T %x, T %y"
    yield "%m = load M, ptr %c, align 1; T select M %m, T %x, T %y"
    yield "%m = trunc T %z to M; T select M %m, T %x, T %y"
    yield "%f = icmp eq i32 %lane, 1; T select i1 %f, T %x, T %y"
    for other in {8, 16, 32, 64} - {bits}:
        wide = f"<N x i{other}>"
        yield f"{LESS}%w = load {wide}, ptr %c, align 1; {wide} select M %m, {wide} %w, {wide} K(1)"


def movement(bits):
    yield from (f"E call E @llvm.vector.reduce.{op}(T %x)" for op in REDUCTIONS)
    yield from (
        f"T shufflevector T %x, T %y, {mask}" for mask in ("SCRAMBLE", "PICKS", "ZIP", "SLIDE")
    )
    yield "T shufflevector T %x, T K(0), PICKS"
    yield "%s = add T %x, %y; E extractelement T %s, i32 %lane"
    yield "%s = add T %x, %y; E extractelement T %s, i32 1"
    yield "T insertelement T %x, E %scalar, i32 %lane"
    yield "T insertelement T %x, E %scalar, i32 1"
    yield (
        "%r = call E @llvm.vector.reduce.umin(T %x); %i = insertelement T poison, E %r, i32 0;"
        " %s = shufflevector T %i, T poison, <N x i32> zeroinitializer; T sub T %x, %s"
    )


def memory(bits):
    first = "%m = call M @llvm.get.active.lane.mask(i32 0, i32 %lane); "
    for mask in (LESS, first):
        yield f"{mask}T call T @llvm.masked.load(ptr align 1 %c, M %m, T %y)"
        yield f"{mask}call void @llvm.masked.store(T %y, ptr align 1 %out, M %m)"
    yield f"{LESS}T call T @llvm.masked.expandload(ptr %c, M %m, T %y)"
    yield f"{LESS}call void @llvm.masked.compressstore(T %y, ptr %out, M %m)"
    yield from (
        f"%v = load T, ptr %c, align {n}; store T %v, ptr %out, align {n}" for n in (4, 32, 128)
    )
    yield "store T %x, ptr %out, align 128; store E %scalar, ptr %out, align 128"


def widening(bits):
    if bits == 64:
        yield from (f"<N x i{n}> trunc T %x to <N x i{n}>" for n in (8, 16, 32))
        return
    half, top = 1 << bits - 1, (1 << bits) - 1
    signed = (
        f"%l = call W @llvm.smin(W %v, W K({half - 1})); %u = call W @llvm.smax(W %l, W K({-half}))"
    )
    mixed = f"%l = call W @llvm.smin(W %v, W K({top})); %u = call W @llvm.smax(W %l, W K(0))"
    unsigned = f"%u = call W @llvm.umin(W %v, W K({top}))"
    for one, other in (("zext", "zext"), ("sext", "sext"), ("zext", "sext")):
        both = f"%p = {one} T %x to W; %q = {other} T %y to W; %r = {one} T %z to W; "
        yield from (f"{both}W {op} W %p, %q" for op in ("add", "sub", "mul"))
        yield f"{both}%v = mul W %p, %q; %h = lshr W %v, K({bits}); T trunc W %h to T"
        yield f"{both}%v = add W %p, %q; %h = lshr W %v, K(1); T trunc W %h to T"
        yield (
            f"{both}%s = add W %p, %q; %v = add W %s, K(1); %h = ashr W %v, K(1); T trunc W %h to T"
        )
        yield f"{both}%v = sub W %p, %q; W call W @llvm.abs(W %v, i1 false)"
        yield f"{both}%v = mul W %p, %q; i{2 * bits} call i{2 * bits} @llvm.vector.reduce.add(W %v)"
        yield (
            f"{both}%s = mul W %p, K(3); %t = mul W %r, K(-200); %u = sub W %s, %q; W add W %u, %t"
        )
        for clamp in (signed, mixed, unsigned):
            yield f"{both}%v = sub W %p, %q; {clamp}; T trunc W %u to T"
            for shift in (2, bits - 1, bits):
                op = "lshr" if clamp is unsigned else "ashr"
                rounded = (
                    f"%s = mul W %p, %q; %t = add W %s, K({1 << shift - 1}); "
                    f"%v = {op} W %t, K({shift})"
                )
                yield f"{both}{rounded}; {clamp}; T trunc W %u to T"
    for op in ("zext", "sext"):
        taps = "".join(
            (
                f"%a{n} = getelementptr E, ptr %c, i32 {n}; "
                f"%t{n} = load T, ptr %a{n}, align 1; %w{n} = {op} T %t{n} to W; "
            )
            for n in range(3)
        )
        for last in (1, 9):
            total = (
                f"%s = mul W %w1, K(-5); %t = add W %w0, %s; %u = mul W %w2, K({last}); "
                "%v = add W %t, %u"
            )
            yield f"{taps}{total}; %h = ashr W %v, K(3); T trunc W %h to T"
        yield f"<N x i64> {op} T %x to <N x i64>"
        yield f"%w = {op} T %x to <N x i64>; i64 call i64 @llvm.vector.reduce.add(<N x i64> %w)"


def floats(bits):
    both = "%f = load <N x float>, ptr %b, align 1; %g = load <N x float>, ptr %c, align 1; "
    relations = "oeq one olt ole ogt oge ord uno ueq une ult ule ugt uge".split()[
        bits // 8 % 4 :: 3
    ]
    yield from (f"{both}M fcmp {each} <N x float> %f, %g" for each in relations)
    for op in ("minnum", "maxnum", "minimum", "maximum", "copysign") * (bits == 32):
        yield f"{both}<N x float> call <N x float> @llvm.{op}(<N x float> %f, <N x float> %g)"
    yield from (f"<N x float> {op} T %x to <N x float>" for op in ("sitofp", "uitofp"))
    yield from (f"{both}T call T @llvm.{op}.sat(<N x float> %f)" for op in ("fptosi", "fptoui"))
    yield f"{both}<N x float> fneg <N x float> %f"
    yield f"{both}<N x float> shufflevector <N x float> %f, <N x float> %g, PICKS"
    yield f"{both}<N x float> fmul <N x float> %f, %g"


FAMILIES = (arithmetic, division, masks, movement, memory, widening, floats)


def _listed(lanes):
    return f"<N x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"


def function(name, body, count, bits):
    rng = random.Random(count)
    *lines, last = [line.strip() for line in body.split(";")]
    if not last.startswith(("call void", "store")):
        type_, last = re.fullmatch(r"(<N x \w+>|\w+) (.*)", last).groups()
        last = f"%result = {last}\n  store {type_} %result, ptr %out, align 1"
    text = "\n  ".join(
        [
            (
                f"define void @{name}(ptr noalias %out, ptr %a, ptr %b, ptr %c, E %scalar, "
                f"i32 %index) {{"
            ),
            (
                "%x = load T, ptr %a, align 1\n  %y = load T, ptr %b, "
                "align 1\n  %z = load T, ptr %c, align 1"
            ),
            (
                f"%lane = urem i32 %index, {count}\n  %first = insertelement T poison, "
                "E %scalar, i32 0"
            ),
            "%splat = shufflevector T %first, T poison, <N x i32> zeroinitializer",
            *lines,
            last,
            "ret void\n}\n",
        ]
    )
    words = {
        "SCRAMBLE": _listed(rng.sample(range(count), count)),
        "PICKS": _listed(rng.choices(range(2 * count), k=count)),
        "ZIP": _listed(n // 2 + n % 2 * count for n in range(count)),
        "SLIDE": _listed(range(1, count + 1)),
        "T": "<N x E>",
        "M": "<N x i1>",
        "W": f"<N x i{2 * bits}>",
        "E": f"i{bits}",
        "iN": f"i{count}",
        "N": str(count),
    }
    while match := re.search(r"(T|W|<N x i(\d+)>) (?:%\w+, )?K\((-?\d+)\)", text):
        width = int(match[2] or (bits if match[1] == "T" else 2 * bits))
        value = (int(match[3]) + (1 << width - 1)) % (1 << width) - (1 << width - 1)
        text = f"{text[: match.start(3) - 2]}splat (i{width} {value}){text[match.end() :]}"
    for word, meaning in words.items():
        text = re.sub(rf"\b{word}\b", meaning, text)
    return text


def module(family, counts, bits):
    """Each function of a family, at the lane counts in turn."""
    return "".join(
        function(f"{family.__name__}{n}x{count}i{bits}", body, count, bits)
        for n, body in enumerate(family(bits))
        for count in [counts[n % len(counts)]]
    )
