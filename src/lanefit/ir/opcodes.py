"""The classes of LLVM's opcodes."""

INTEGER_BINARY = frozenset("add sub mul udiv sdiv urem srem shl lshr ashr and or xor".split())
FLOAT_BINARY = frozenset("fadd fsub fmul fdiv frem".split())
BINARY = INTEGER_BINARY | FLOAT_BINARY
DIVISIONS = frozenset("udiv sdiv urem srem".split())
SHIFTS = frozenset("shl lshr ashr".split())
UNARY = frozenset({"fneg", "freeze"})
COMPARES = frozenset({"icmp", "fcmp"})
CASTS = frozenset(
    "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp"
    " ptrtoint ptrtoaddr inttoptr bitcast addrspacecast".split()
)
CALLS = frozenset({"call", "invoke", "callbr"})
TERMINATORS = frozenset(
    "ret br switch indirectbr invoke callbr resume catchswitch catchret cleanupret"
    " unreachable".split()
)
PADS = frozenset({"landingpad", "catchpad", "cleanuppad", "catchswitch"})
FAST_MATH = frozenset("nnan ninf nsz arcp contract afn reassoc fast".split())

_ORDERS = ("lt", "le", "gt", "ge")
INTEGER_PREDICATES = frozenset({"eq", "ne", *(sign + order for sign in "su" for order in _ORDERS)})
FLOAT_PREDICATES = frozenset({"ord", "uno", "true", "false"}).union(
    nan + relation for nan in "ou" for relation in ("eq", "ne", *_ORDERS)
)
_MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def mirrored(predicate: str) -> str:
    """The predicate that gives the same result for swapped operands."""
    return predicate[:-2] + _MIRRORS.get(predicate[-2:], predicate[-2:])
