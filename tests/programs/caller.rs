#![feature(portable_simd, simd_ffi)]
#![allow(improper_ctypes, improper_ctypes_definitions)]
use std::simd::prelude::*;

extern "C-unwind" {
    fn library_steps(x: f32x8, steps: u32) -> f32x8;
}
extern "Rust" {
    fn library_bytes(bytes: &mut [u8; 45]) -> u64;
}

#[no_mangle]
pub extern "C-unwind" fn caller_scale(x: f32x8, step: u32) -> f32x8 {
    assert!(step < 3);
    x * f32x8::from_array([1., 2., 3., 4., 5., 6., 7., 8.])
}

fn main() {
    let x = f32x8::from_array([1., -2., 3., 0.5, 5., 6., -7., 9.]);
    println!("{:?}", unsafe { library_steps(x, 3) });
    println!("{}", std::panic::catch_unwind(|| unsafe { library_steps(x, 5) }).is_err());
    let mut bytes = std::array::from_fn(|n| (n * 83) as u8);
    println!("{} {bytes:?}", unsafe { library_bytes(&mut bytes) });
}
