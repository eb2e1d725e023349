const Hashes = @Vector(100, u32);

export fn buckets(hashes: *[100]u32, size: u32) void {
    hashes.* = @as(Hashes, hashes.*) % @as(Hashes, @splat(size));
}
