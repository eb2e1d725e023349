"""Seeded kernels that press on the register files.

A kernel is `@k(in, out, n)`. Its state is a few vectors, which nested statements update: lane-wise
steps, shuffles, uniform and divergent loops and branches. Each work-item has its own STRIDE bytes
of both buffers.
"""

import random
from dataclasses import dataclass

STRIDE = 8192
CHIPS = (("gfx90a", ""), ("gfx942", ""), ("gfx1100", ""), ("gfx1100", "+wavefrontsize64"))
BUDGETS = (24, 32, 40, 48, 64, 96, 128, 168, 256)
_BYTES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "float": 4}
_UNUSED_INPUTS = (
    "dispatch-ptr queue-ptr dispatch-id implicitarg-ptr workgroup-id-y workgroup-id-z"
    " workitem-id-y workitem-id-z flat-scratch-init"
)


@dataclass(frozen=True)
class Kernel:
    name: str
    text: str
    cpu: str
    features: str = ""


def wrap(body, attributes):
    """A kernel round a body, which may use %t, %in, %out, its own %pi and %po, and %n."""
    unused = " ".join(f'"amdgpu-no-{name}"' for name in _UNUSED_INPUTS.split())
    return f"""target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @k(ptr addrspace(1) noalias %in, ptr addrspace(1) noalias %out, i32 %n) #0 {{
entry:
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %own = mul nuw nsw i32 %t, {STRIDE}
  %pi = getelementptr inbounds i8, ptr addrspace(1) %in, i32 %own
  %po = getelementptr inbounds i8, ptr addrspace(1) %out, i32 %own
{body}
  ret void
}}
attributes #0 = {{ {attributes} "amdgpu-flat-work-group-size"="64,64" {unused} }}
"""  # noqa: E501


def generate(seed, chips=CHIPS):
    rng = random.Random(seed)
    cpu, features = chips[seed % len(chips)]
    budget = BUDGETS[seed // len(chips) % len(BUDGETS)]
    attributes = f'"amdgpu-num-vgpr"="{budget}"'
    if (
        cpu in ("gfx90a", "gfx942", "gfx950") and budget % 8 == 0 and rng.random() < 0.5
    ):  # no AGPRs to spill to
        attributes = f'"amdgpu-num-vgpr"="{budget // 2}" "amdgpu-agpr-alloc"="0,0"'
    uniforms = rng.choice((0, 0, 0, 8, 48, 120))
    if uniforms and rng.random() < 0.6:
        attributes += f' "amdgpu-num-sgpr"="{rng.choice((48, 64))}"'
    body = _Writer(rng, int(budget * rng.uniform(0.7, 2.2)), uniforms).body()
    return Kernel(f"seed{seed}", wrap(body, attributes), cpu, features)


class _Writer:
    def __init__(self, rng, dwords, uniforms):
        self.rng, self.uniforms = rng, uniforms
        self.lines, self.block, self.names = [], "entry", 0
        self.element = rng.choice(("i32", "i32", "i32", "float", "float", "i16", "i8", "i64"))
        self.vectors = rng.randint(2, 5)
        size = _BYTES[self.element]
        self.lanes = max(3, min(128, dwords * 4 // size // self.vectors) + rng.choice((0, 0, 1)))
        if size < 4:
            self.lanes = min(64, -(-self.lanes // 4) * 4)
        self.type = f"<{self.lanes} x {self.element}>"
        self.span = -(-self.lanes * size // 16) * 16
        self.statements_left = rng.randint(5, 9)

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def value(self, text):
        name = "%" + self.name("v")
        self.lines.append(f"  {name} = {text}")
        return name

    def start(self, block):
        self.lines.append(f"{block}:")
        self.block = block

    def address(self, base, slot):
        return self.value(
            f"getelementptr inbounds i8, ptr addrspace(1) {base}, i32 {slot * self.span}"
        )

    def load(self, slot):
        return self.value(
            f"load {self.type}, ptr addrspace(1) {self.address('%pi', slot)}, align 16"
        )

    def store(self, value, slot):
        address = self.address("%po", slot)
        self.lines.append(f"  store {self.type} {value}, ptr addrspace(1) {address}, align 16")

    def body(self):
        if self.uniforms:
            self.table = self.value(f"load <{self.uniforms} x i32>, ptr addrspace(1) %in, align 16")
        state = [self.load(slot) for slot in range(self.vectors)]
        while self.statements_left > 0:
            state = self.statement(state, depth=0)
        for slot, value in enumerate(state):
            self.store(value, slot)
        return "\n".join(self.lines)

    def statements(self, state, depth):
        for _ in range(self.rng.randint(1, 3)):
            state = self.statement(state, depth)
            if self.statements_left <= 0:
                break
        return state

    def statement(self, state, depth):
        if depth < 3 and self.rng.random() < 0.55 - 0.15 * depth:
            return self.rng.choice((self.loop, self.loop, self.branch))(state, depth + 1)
        self.statements_left -= 1
        state, changed = list(state), self.rng.randrange(len(state))
        other = self.rng.choice(state[:changed] + state[changed + 1 :])
        kinds = [self.unchanged] * 3 + [self.rotated, self.loaded, self.scaled, self.stored]
        kinds += [self.hashed] * 3 * bool(self.uniforms) + [self.one_lane, self.past_barrier]
        state[changed] = self.combine(state[changed], self.rng.choice(kinds)(other, depth))
        return state

    def combine(self, x, y):
        if self.element == "float":
            return self.value(f"{self.rng.choice(('fadd', 'fsub'))} {self.type} {x}, {y}")
        operations = ["add", "sub", "xor"] + ["mul"] * (self.element != "i64")
        if (op := self.rng.choice(operations)) == "mul":  # by an odd number, which loses no bits
            y = self.value(f"or {self.type} {y}, splat ({self.element} 1)")
        return self.value(f"{op} {self.type} {x}, {y}")

    def unchanged(self, x, depth):
        return x

    def loaded(self, x, depth):
        return self.combine(x, self.load(self.rng.randrange(self.vectors + 1)))

    def stored(self, x, depth):
        self.store(x, self.vectors)
        return x

    def past_barrier(self, x, depth):
        if not depth:
            self.lines.append("  call void @llvm.amdgcn.s.barrier()")
        return x

    def scaled(self, x, depth):
        if self.element == "float":
            return self.value(f"fmul {self.type} {x}, splat (float 0.75)")
        op, amount = self.rng.choice(("shl", "lshr")), self.rng.randint(1, 7)
        return self.value(f"{op} {self.type} {x}, splat ({self.element} {amount})")

    def rotated(self, x, depth):
        turn = self.rng.randrange(1, self.lanes)
        mask = ", ".join(f"i32 {(lane + turn) % self.lanes}" for lane in range(self.lanes))
        return self.value(
            f"shufflevector {self.type} {x}, {self.type} poison, <{self.lanes} x i32> <{mask}>"
        )

    def splat(self, scalar):
        first = self.value(f"insertelement {self.type} poison, {self.element} {scalar}, i32 0")
        zeros = f"<{self.lanes} x i32> zeroinitializer"
        return self.value(f"shufflevector {self.type} {first}, {self.type} poison, {zeros}")

    def one_lane(self, x, depth):
        index = self.rng.randrange(self.lanes)
        if self.rng.random() < 0.3:
            index = self.value(f"and i32 %t, {(1 << self.lanes.bit_length() - 1) - 1}")
        return self.splat(self.value(f"extractelement {self.type} {x}, i32 {index}"))

    def hashed(self, x, depth):
        """Mixes in all the uniform values, which live in SGPRs."""
        total = "%t"
        for lane in self.rng.sample(range(self.uniforms), self.uniforms):
            factor = self.value(f"extractelement <{self.uniforms} x i32> {self.table}, i32 {lane}")
            total = self.value(f"{('add', 'xor')[self.names // 2 % 2]} i32 {total}, {factor}")
        if self.element == "float":
            total = self.value(f"uitofp i32 {self.value(f'and i32 {total}, 255')} to float")
        elif self.element != "i32":
            cast = "zext" if self.element == "i64" else "trunc"
            total = self.value(f"{cast} i32 {total} to {self.element}")
        return self.combine(x, self.splat(total))

    def varying(self, mask):
        return self.value(f"and i32 {self.value(f'lshr i32 %t, {self.rng.randrange(3)}')}, {mask}")

    def loop(self, state, depth):
        trips = self.varying(3) if self.rng.random() < 0.5 else "%n"
        before, header, after = self.block, self.name("loop"), self.name("after")
        self.lines.append(f"  br label %{header}")
        self.start(header)
        first = len(self.lines)
        counter, *carried = phis = [self.value("") for _ in range(len(state) + 1)]
        result = self.statements(carried, depth)
        following = self.value(f"add i32 {counter}, 1")
        again = self.value(f"icmp slt i32 {following}, {trips}")
        self.lines.append(f"  br i1 {again}, label %{header}, label %{after}")
        edges = zip(phis, ["0", *state], [following, *result], strict=True)
        for line, (phi, initial, last) in enumerate(edges, first):
            type_ = "i32" if phi == counter else self.type
            self.lines[line] += f"phi {type_} [{initial}, %{before}], [{last}, %{self.block}]"
        self.start(after)
        return result

    def branch(self, state, depth):
        tested = self.varying(1) if self.rng.random() < 0.75 else self.value("and i32 %n, 1")
        condition = self.value(f"icmp eq i32 {tested}, {self.rng.randrange(2)}")
        arms, join = [self.name("then"), self.name("else")], self.name("join")
        self.lines.append(f"  br i1 {condition}, label %{arms[0]}, label %{arms[1]}")
        edges = []
        for arm in arms:
            self.start(arm)
            is_empty = arm is arms[1] and self.rng.random() < 0.4
            result = state if is_empty else self.statements(state, depth)
            edges.append([f"[{value}, %{self.block}]" for value in result])
            self.lines.append(f"  br label %{join}")
        self.start(join)
        return [self.value(f"phi {self.type} {a}, {b}") for a, b in zip(*edges, strict=True)]
