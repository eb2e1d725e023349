//! Called by caller.zig, which lanefit never sees.
const F8 = @Vector(8, f32);
const I16 = @Vector(16, i32);
extern fn caller_blend(x: F8, y: I16) I16;

pub const panic = @import("std").debug.no_panic;

noinline fn smooth(state: @Vector(24, f32), sample: @Vector(24, f32)) @Vector(24, f32) {
    return @select(f32, sample > state, sample, state * @as(@Vector(24, f32), @splat(0.5)));
}

export fn library_blend(x: F8, y: I16) I16 {
    return caller_blend(x * x, y +% y) -| y;
}

export fn library_peak(samples: *const [96]f32, out: *[24]f32) void {
    var state: @Vector(24, f32) = @splat(0);
    for (0..4) |n| state = smooth(state, samples[24 * n ..][0..24].*);
    out.* = state;
}

export fn library_bytes(bytes: *[45]u8) u32 {
    const x: @Vector(45, u8) = bytes.*;
    const nibbles: @Vector(45, u4) = @truncate(x);
    const odd = nibbles & @as(@Vector(45, u4), @splat(1)) == @as(@Vector(45, u4), @splat(1));
    bytes.* = @select(u8, odd, x +| x, x / (@as(@Vector(45, u8), nibbles) + @as(@Vector(45, u8), @splat(1))));
    return @reduce(.Add, @as(@Vector(45, u32), x)) + @popCount(@as(u45, @bitCast(odd)));
}
