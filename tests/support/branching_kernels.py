"""Seeded kernels and shaders with any control flow: switches, early exits and tangled loops.

Each block changes a vector, so the result tells which way the work-item went. Every edge that leads
back uses up fuel, and is not taken without any.
"""

import random

_VECTOR = "<5 x i32>"
_BUFFER = f'target("spirv.VulkanBuffer", [0 x {_VECTOR}], 12, 1)'
_HEADS = {
    "opencl": f"""target triple = "spirv64-unknown-unknown"
declare spir_func i64 @_Z13get_global_idj(i32)
define spir_kernel void @kernel(ptr addrspace(1) %buffer) {{
entry:
%id = call spir_func i64 @_Z13get_global_idj(i32 0)
%own = getelementptr {_VECTOR}, ptr addrspace(1) %buffer, i64 %id""",
    "vulkan": f"""target triple = "spirv1.6-unknown-vulkan1.3-compute"
@name = private constant [2 x i8] c"b\\00"
define void @kernel() "hlsl.numthreads"="8,1,1" "hlsl.shader"="compute" {{
entry:
%buffer = call {_BUFFER} @llvm.spv.resource.handlefrombinding(i32 0, i32 1, i32 1, i32 0, ptr @name)
%id = call i32 @llvm.spv.thread.id(i32 0)
%own = call ptr addrspace(11) @llvm.spv.resource.getpointer({_BUFFER} %buffer, i32 %id)""",
}


def branching(flavour, seed):
    chance, own = random.Random(seed), f"ptr addrspace({11 if flavour == 'vulkan' else 1}) %own"
    count = chance.randint(2, 11)
    lines = [
        _HEADS[flavour],
        f"%state = alloca {_VECTOR}\n%fuel = alloca i32\nstore i32 9, ptr %fuel",
        f"%first = load {_VECTOR}, {own}\nstore {_VECTOR} %first, ptr %state\nbr label %b0",
    ]
    for n in range(count):
        order = ", ".join(f"i32 {lane}" for lane in chance.sample(range(5), 5))
        lines.append(f"""b{n}:
            %x{n} = load {_VECTOR}, ptr %state
            %s{n} = shufflevector {_VECTOR} %x{n}, {_VECTOR} poison, {_VECTOR} <{order}>
            %m{n} = mul {_VECTOR} %x{n}, splat (i32 {chance.getrandbits(20) | 1})
            %h{n} = lshr {_VECTOR} %s{n}, splat (i32 {n + 1})
            %y{n} = add {_VECTOR} %m{n}, %h{n}
            store {_VECTOR} %y{n}, ptr %state
            %lane{n} = extractelement {_VECTOR} %y{n}, i32 {n % 5}
            %key{n} = and i32 %lane{n}, 3""")
        if n == count - 1:
            lines.append(f"store {_VECTOR} %y{n}, {own}\nret void")
        else:
            lines.append(_ways_on(chance, n, count, own))
    return "\n".join([*lines, "}\n"])


def _ways_on(chance, n, count, own):
    """The first way leads to the next block, so that all are reached."""
    ways, detours = [f"%b{n + 1}"], []
    for way in range(chance.choice((0, 1, 1, 1, 2, 3))):
        kind, name = chance.random(), f"{n}.{way}"
        if kind < 0.55:
            ways.append(f"%b{chance.randrange(n + 1, count)}")
            continue
        ways.append(f"%detour{name}")
        if kind < 0.65:
            detours.append(f"detour{name}:\nstore {_VECTOR} %m{n}, {own}\nret void")
        else:
            detours.append(f"""detour{name}:
                %had{name} = load i32, ptr %fuel
                %left{name} = sub i32 %had{name}, 1
                store i32 %left{name}, ptr %fuel
                %may{name} = icmp sgt i32 %left{name}, 0
                br i1 %may{name}, label %b{chance.randint(0, n)}, label %b{n + 1}""")
    chance.shuffle(ways)
    if len(ways) == 1:
        jump = f"br label {ways[0]}"
    elif len(ways) == 2 and chance.random() < 0.8:
        jump = f"%c{n} = icmp ult i32 %key{n}, 2\nbr i1 %c{n}, label {ways[0]}, label {ways[1]}"
    else:
        cases = " ".join(f"i32 {key}, label {way}" for key, way in enumerate(ways[1:]))
        jump = f"switch i32 %key{n}, label {ways[0]} [{cases}]"
    return "\n".join([jump, *detours])
