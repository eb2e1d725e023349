//! Kernels in Zig's @Vector.
const std = @import("std");

fn load(comptime n: usize, from: anytype) @Vector(n, @TypeOf(from[0])) {
    return from[0..n].*;
}

fn widened(comptime T: type, comptime n: usize, from: anytype) @Vector(n, T) {
    return @intCast(load(n, from));
}

fn all(comptime n: usize, comptime T: type, value: T) @Vector(n, T) {
    return @splat(value);
}

export fn horner(noalias out: [*]f32, noalias a: [*]const f32, noalias b: [*]const f32, blocks: u32) void {
    for (0..blocks) |i| {
        const x = load(256, a + 256 * i);
        const y = load(256, b + 256 * i);
        var p = x * all(256, f32, 0.5) + y;
        var q = y * all(256, f32, 0.25) + x;
        inline for (.{ 1.5, 0.75 }) |c| {
            q = q * y + p;
            p = p * x + all(256, f32, c);
        }
        out[256 * i ..][0..256].* = p * q + x;
    }
}

export fn blur(noalias out: [*]u8, noalias a: [*]const u8, noalias b: [*]const u8, blocks: u32) void {
    for (0..blocks) |i| {
        var sum = all(256, u16, 16);
        inline for (.{ 3, 10, 3 }, 0..) |weight, n| {
            sum += (widened(u16, 256, a + 256 * i + n) + widened(u16, 256, b + 256 * i + n)) * all(256, u16, weight);
        }
        out[256 * i ..][0..256].* = @as(@Vector(256, u8), @intCast(sum >> @splat(5)));
    }
}

export fn fir(noalias out: [*]i16, noalias a: [*]const i16, _: [*]const i16, blocks: u32) void {
    for (0..blocks) |i| {
        var sum = all(128, i32, 16384);
        inline for (.{ -310, 1205, -3011, 18500, 18500, -3011, 1205, -310 }, 0..) |tap, n| {
            sum += widened(i32, 128, a + 128 * i + n) * all(128, i32, tap);
        }
        const clamped = @min(@max(sum >> @splat(15), all(128, i32, -32768)), all(128, i32, 32767));
        out[128 * i ..][0..128].* = @as(@Vector(128, i16), @intCast(clamped));
    }
}

export fn rgb_to_gray(noalias out: [*]u8, noalias a: [*]const u8, _: [*]const u8, blocks: u32) void {
    for (0..blocks) |i| {
        var luma = all(64, u16, 128);
        inline for (std.simd.deinterlace(3, load(192, a + 192 * i)), .{ 77, 150, 29 }) |channel, weight| {
            luma += @as(@Vector(64, u16), channel) * all(64, u16, weight);
        }
        out[64 * i ..][0..64].* = @as(@Vector(64, u8), @intCast(luma >> @splat(8)));
    }
}

export fn transpose(noalias out: [*]u8, noalias a: [*]const u8, _: [*]const u8, blocks: u32) void {
    const order = comptime order: {
        var lanes: [256]i32 = undefined;
        for (&lanes, 0..) |*lane, n| lane.* = n % 16 * 16 + n / 16;
        break :order lanes;
    };
    for (0..blocks) |i| out[256 * i ..][0..256].* = @shuffle(u8, load(256, a + 256 * i), undefined, order);
}

export fn buckets(noalias out: [*]u32, noalias a: [*]const u32, noalias b: [*]const u32, blocks: u32) void {
    for (0..blocks) |i| out[100 * i ..][0..100].* = load(100, a + 100 * i) % all(100, u32, b[0] >> 14 | 1);
}

export fn unpremultiply(noalias out: [*]u8, noalias a: [*]const u8, noalias b: [*]const u8, blocks: u32) void {
    for (0..blocks) |i| {
        const alpha = @max(widened(u16, 64, b + 64 * i), all(64, u16, 1));
        const full = widened(u16, 64, a + 64 * i) * all(64, u16, 255) / alpha;
        out[64 * i ..][0..64].* = @as(@Vector(64, u8), @intCast(@min(full, all(64, u16, 255))));
    }
}

export fn dot_bytes(noalias out: [*]i32, noalias a: [*]const u8, noalias b: [*]const i8, blocks: u32) void {
    for (0..blocks) |i| out[i] = @reduce(.Add, widened(i32, 384, a + 384 * i) * widened(i32, 384, b + 384 * i));
}

export fn running_mean(noalias out: [*]f32, noalias a: [*]const f32, noalias b: [*]const f32, blocks: u32) void {
    for (0..blocks) |i| {
        var mean = load(24, b + 24 * i);
        for (0..64) |n| mean = mean * all(24, f32, 0.875) + load(24, a + 24 * (i + n)) * all(24, f32, 0.125);
        out[24 * i ..][0..24].* = mean;
    }
}

export fn add_saturated(noalias out: [*]u8, noalias a: [*]const u8, noalias b: [*]const u8, blocks: u32) void {
    for (0..blocks) |i| out[31 * i ..][0..31].* = load(31, a + 31 * i) +| load(31, b + 31 * i);
}

export fn block_difference(noalias out: [*]u32, noalias a: [*]const u8, noalias b: [*]const u8, blocks: u32) void {
    for (0..blocks) |i| out[i] = @reduce(.Add, @abs(widened(i32, 81, a + 81 * i) - widened(i32, 81, b + 81 * i)));
}

export fn count_matches(noalias out: [*]u32, noalias a: [*]const u8, noalias b: [*]const u8, blocks: u32) void {
    for (0..blocks) |i| {
        const differing = load(200, a + 200 * i) ^ load(200, b + 200 * i);
        out[i] = std.simd.countTrues(differing & all(200, u8, 3) == all(200, u8, 0));
    }
}

export fn argmax(noalias out: [*]u16, noalias a: [*]const i16, _: [*]const i16, blocks: u32) void {
    for (0..blocks) |i| {
        const scores = load(96, a + 96 * i);
        out[i] = std.simd.firstIndexOfValue(scores, @reduce(.Max, scores)).?;
    }
}
