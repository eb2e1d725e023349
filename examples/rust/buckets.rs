#![feature(portable_simd)]
#![no_std]
use core::{num::NonZeroU32, simd::Simd};

#[no_mangle]
pub extern "C" fn buckets(hashes: &mut [[u32; 50]; 2], size: NonZeroU32) {
    for half in hashes {
        *half = (Simd::from_array(*half) % Simd::splat(size.get())).to_array();
    }
}
