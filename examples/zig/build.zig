//! `zig build run`: Zig optimizes the kernels to IR, and lanefit makes the object.
const std = @import("std");

pub fn build(b: *std.Build) void {
    const target = b.standardTargetOptions(.{});
    const kernels = b.addObject(.{ .name = "buckets", .root_module = b.createModule(.{
        .root_source_file = b.path("buckets.zig"),
        .target = target,
        .optimize = .ReleaseFast,
        .pic = true,
    }) });
    const fit = b.addSystemCommand(&.{ "lanefit", "compile" });
    fit.addFileArg(kernels.getEmittedLlvmBc());
    fit.addArg("-o");

    const program = b.createModule(.{ .target = target, .link_libc = true });
    program.addObjectFile(fit.addOutputFileArg("buckets.o"));
    program.addCSourceFile(.{ .file = b.path("../c/main.c") });
    const main = b.addExecutable(.{ .name = "main", .root_module = program });
    b.installArtifact(main);
    b.step("run", "Run the program").dependOn(&b.addRunArtifact(main).step);
}
