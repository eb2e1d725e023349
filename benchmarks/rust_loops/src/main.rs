//! Prints each loop's name, a hash of its results, and its least time in nanoseconds.

use rust_loops::*;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::time::Instant;

const LENGTH: usize = 4096;

fn measure<T: Hash + Clone + Default, R: Hash>(name: &str, work: impl Fn(&mut [T]) -> R) {
    let rounds = std::env::args()
        .nth(1)
        .map_or(2000, |word| word.parse().unwrap());
    let mut out = vec![T::default(); 2 * LENGTH];
    let mut hasher = DefaultHasher::new();
    work(&mut out).hash(&mut hasher);
    out.hash(&mut hasher);
    let times = (0..rounds).map(|_| {
        let start = Instant::now();
        for _ in 0..16 {
            black_box(work(black_box(&mut out)));
        }
        start.elapsed().as_nanos() / 16
    });
    println!("{name} {:x} {}", hasher.finish(), times.min().unwrap_or(0));
}

fn main() {
    let words: Vec<u32> = (1..=LENGTH as u32)
        .map(|n| n.wrapping_mul(n).wrapping_mul(2654435761))
        .collect();
    let halves: Vec<u16> = words.iter().map(|word| (word >> 16) as u16).collect();
    let bytes: Vec<u8> = words
        .iter()
        .map(|word| ((word >> 24) as u8).max(1))
        .collect();
    let signed: Vec<i8> = words.iter().map(|word| (word >> 16) as i8).collect();
    let input = || black_box(&bytes[..]);
    measure("rgb_to_gray", |out| rgb_to_gray(out, input()));
    measure("rgb_to_bgra", |out| rgb_to_bgra(out, input()));
    measure("six_tap", |out| six_tap(out, input()));
    measure("hex_encode", |out| hex_encode(out, input()));
    measure("base64_encode", |out| base64_encode(out, input()));
    measure::<u8, _>("utf8_length", |_| utf8_length(input()));
    measure::<u8, _>("find_marker", |_| find_marker(input()));
    measure::<u8, _>("int8_dot", |_| int8_dot(input(), &signed));
    measure("undo_deltas", |out| undo_deltas(out, &halves));
    measure("hash_partition", |out| {
        hash_partition(out, &words, black_box(1009))
    });
}
