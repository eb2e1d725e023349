//! Called by caller.rs, which lanefit never sees. A panic unwinds through it.
#![feature(portable_simd, simd_ffi)]
#![allow(improper_ctypes, improper_ctypes_definitions)]
use std::simd::prelude::*;

extern "C-unwind" {
    fn caller_scale(x: f32x8, step: u32) -> f32x8;
}

struct Shown(Simd<i32, 24>);
impl Drop for Shown {
    fn drop(&mut self) {
        println!("{:?}", self.0.to_array());
    }
}

#[no_mangle]
pub extern "C-unwind" fn library_steps(mut x: f32x8, steps: u32) -> f32x8 {
    let mut shown = Shown(Simd::splat(1));
    for step in 0..steps {
        x = unsafe { caller_scale(x + x.reverse(), step) };
        shown.0 = shown.0 * Simd::splat(3) + x.cast::<i32>().resize::<24>(5);
    }
    x
}

#[no_mangle]
pub fn library_bytes(bytes: &mut [u8; 45]) -> u64 {
    let x = Simd::from_array(*bytes);
    let large = x.simd_gt(Simd::splat(100));
    *bytes = (x.saturating_add(x) % (x >> 4 | Simd::splat(1))).simd_max(x >> 3).to_array();
    large.to_bitmask() + x.cast::<u64>().reduce_sum()
}
