const F8 = @Vector(8, f32);
const I16 = @Vector(16, i32);
extern fn library_blend(x: F8, y: I16) I16;
extern fn library_peak(samples: *const [96]f32, out: *[24]f32) void;
extern fn library_bytes(bytes: *[45]u8) u32;
extern fn printf(format: [*:0]const u8, ...) c_int;

pub const panic = @import("std").debug.no_panic;

export fn caller_blend(x: F8, y: I16) I16 {
    var lanes: [16]i32 = y;
    for (@as([8]f32, x), 0..) |lane, n| lanes[2 * n] += @intFromFloat(lane);
    return lanes;
}

export fn main() c_int {
    const blended = library_blend(.{ 1, 2, 3, 4, 5, 6, 7, 8 }, @import("std").simd.iota(i32, 16));
    for (@as([16]i32, blended)) |lane| _ = printf("%d ", lane);
    var samples: [96]f32 = undefined;
    var peaks: [24]f32 = undefined;
    for (&samples, 0..) |*sample, n| sample.* = @floatFromInt(n * 37 % 29);
    library_peak(&samples, &peaks);
    for (peaks) |peak| _ = printf("%g ", @as(f64, peak));
    var bytes: [45]u8 = undefined;
    for (&bytes, 0..) |*byte, n| byte.* = @truncate(n * 83);
    _ = printf("%u ", library_bytes(&bytes));
    for (bytes) |byte| _ = printf("%d ", @as(c_int, byte));
    return 0;
}
