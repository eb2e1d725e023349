//! Kernels in Rust's portable SIMD, which has at most 64 lanes.
#![feature(portable_simd)]
#![no_std]
use core::simd::{prelude::*, SimdElement, Swizzle};

unsafe fn load<T: SimdElement, const N: usize>(from: *const T, at: usize) -> Simd<T, N> {
    Simd::from_array(from.add(at).cast::<[T; N]>().read())
}

unsafe fn store<T: SimdElement, const N: usize>(to: *mut T, at: usize, value: Simd<T, N>) {
    to.add(at).cast::<[T; N]>().write(value.to_array())
}

macro_rules! kernel {
    ($name:ident($out:ident: $Out:ty, $a:ident: $A:ty, $b:ident: $B:ty), |$i:ident| $body:block) => {
        #[no_mangle]
        pub unsafe extern "C" fn $name($out: *mut $Out, $a: *const $A, $b: *const $B, blocks: u32) {
            for $i in 0..blocks as usize $body
        }
    };
}

kernel!(horner(out: f32, a: f32, b: f32), |i| {
    let (x, y): (f32x64, f32x64) = (load(a, 64 * i), load(b, 64 * i));
    let (mut p, mut q) = (x * Simd::splat(0.5) + y, y * Simd::splat(0.25) + x);
    for c in [1.5, 0.75] {
        (q, p) = (q * y + p, p * x + Simd::splat(c));
    }
    store(out, 64 * i, p * q + x);
});

kernel!(blur(out: u8, a: u8, b: u8), |i| {
    let tap = |n| load::<u8, 64>(a, 64 * i + n).cast::<u16>() + load::<u8, 64>(b, 64 * i + n).cast();
    let sum = (tap(0) + tap(2)) * Simd::splat(3) + tap(1) * Simd::splat(10) + Simd::splat(16);
    store(out, 64 * i, (sum >> 5).cast());
});

kernel!(fir(out: i16, a: i16, _b: i16), |i| {
    let mut sum = i32x64::splat(16384);
    for (n, tap) in [-310, 1205, -3011, 18500, 18500, -3011, 1205, -310].into_iter().enumerate() {
        sum += load::<i16, 64>(a, 64 * i + n).cast() * Simd::splat(tap);
    }
    store(out, 64 * i, (sum >> 15).simd_clamp(Simd::splat(-32768), Simd::splat(32767)).cast());
});

struct Strided<const START: usize>;
impl<const START: usize> Swizzle<32> for Strided<START> {
    const INDEX: [usize; 32] = {
        let (mut lanes, mut n) = ([0; 32], 0);
        while n < 32 {
            lanes[n] = START + 3 * n;
            n += 1;
        }
        lanes
    };
}

kernel!(rgb_to_gray(out: u8, a: u8, _b: u8), |i| {
    let (front, back): (Simd<u8, 48>, _) = (load(a, 96 * i), load(a, 96 * i + 48));
    let luma = Strided::<0>::concat_swizzle(front, back).cast() * u16x32::splat(77)
        + Strided::<1>::concat_swizzle(front, back).cast() * u16x32::splat(150)
        + Strided::<2>::concat_swizzle(front, back).cast() * u16x32::splat(29);
    store(out, 32 * i, ((luma + Simd::splat(128)) >> 8).cast());
});

kernel!(buckets(out: u32, a: u32, b: u32), |i| {
    store(out, 64 * i, load::<u32, 64>(a, 64 * i) % Simd::splat(*b >> 14 | 1));
});

kernel!(unpremultiply(out: u8, a: u8, b: u8), |i| {
    let alpha = load::<u8, 64>(b, 64 * i).cast::<u16>().simd_max(u16x64::splat(1));
    let full = load::<u8, 64>(a, 64 * i).cast() * u16x64::splat(255) / alpha;
    store(out, 64 * i, full.simd_min(Simd::splat(255)).cast());
});

kernel!(tone_curve(out: u8, a: u8, b: u8), |i| {
    store(out, 64 * i, load::<u8, 64>(b, 0).swizzle_dyn(load(a, 64 * i) >> 2));
});

kernel!(dot_bytes(out: i32, a: u8, b: i8), |i| {
    let product = |at| load::<u8, 64>(a, at).cast::<i32>() * load::<i8, 64>(b, at).cast();
    *out.add(i) = (0..6).map(|n| product(384 * i + 64 * n)).sum::<i32x64>().reduce_sum();
});

kernel!(running_mean(out: f32, a: f32, b: f32), |i| {
    let mut mean = load::<f32, 24>(b, 24 * i);
    for n in 0..64 {
        mean = mean * Simd::splat(0.875) + load(a, 24 * (i + n)) * Simd::splat(0.125);
    }
    store(out, 24 * i, mean);
});

kernel!(add_saturated(out: u8, a: u8, b: u8), |i| {
    store(out, 31 * i, load::<u8, 31>(a, 31 * i).saturating_add(load(b, 31 * i)));
});

kernel!(block_difference(out: u32, a: u8, b: u8), |i| {
    *out.add(i) = load::<u8, 49>(a, 49 * i).abs_diff(load(b, 49 * i)).cast::<u32>().reduce_sum();
});

kernel!(count_matches(out: u32, a: u8, b: u8), |i| {
    let differing = load::<u8, 50>(a, 50 * i) ^ load(b, 50 * i);
    *out.add(i) = (differing & Simd::splat(3)).simd_eq(Simd::splat(0)).to_bitmask().count_ones();
});

kernel!(argmax(out: u16, a: i16, _b: i16), |i| {
    let scores = load::<i16, 60>(a, 60 * i);
    *out.add(i) = scores.simd_eq(Simd::splat(scores.reduce_max())).first_set().unwrap_or(0) as u16;
});

kernel!(saturating_cast(out: i16, a: f32, _b: f32), |i| {
    store(out, 45 * i, (load::<f32, 45>(a, 45 * i) * Simd::splat(60000.0)).cast());
});
