extern "C" {
    fn buckets(hashes: &mut [u32; 100], size: u32);
}

fn main() {
    let mut hashes = std::array::from_fn(|n| (n as u32).wrapping_mul(2654435761));
    unsafe { buckets(&mut hashes, 1009) };
    println!("{} {} {}", hashes[1], hashes[47], hashes[99]);
}
