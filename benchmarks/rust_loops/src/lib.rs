//! Ordinary loops, written as iterators.

#[inline(never)]
pub fn rgb_to_gray(out: &mut [u8], input: &[u8]) {
    for (gray, rgb) in out.iter_mut().zip(input.chunks_exact(3)) {
        let [r, g, b] = [rgb[0], rgb[1], rgb[2]].map(u32::from);
        *gray = ((54 * r + 183 * g + 19 * b + 128) >> 8) as u8;
    }
}

#[inline(never)]
pub fn rgb_to_bgra(out: &mut [u8], input: &[u8]) {
    for (bgra, rgb) in out.chunks_exact_mut(4).zip(input.chunks_exact(3)) {
        bgra.copy_from_slice(&[rgb[2], rgb[1], rgb[0], 255]);
    }
}

#[inline(never)]
pub fn six_tap(out: &mut [u8], input: &[u8]) {
    for (pixel, window) in out.iter_mut().zip(input.windows(6)) {
        let at = |n: usize| i32::from(window[n]);
        let sum = at(0) - 5 * at(1) + 20 * at(2) + 20 * at(3) - 5 * at(4) + at(5);
        *pixel = ((sum + 16) >> 5).clamp(0, 255) as u8;
    }
}

#[inline(never)]
pub fn hex_encode(out: &mut [u8], input: &[u8]) {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    for (pair, &byte) in out.chunks_exact_mut(2).zip(input) {
        pair[0] = DIGITS[usize::from(byte >> 4)];
        pair[1] = DIGITS[usize::from(byte & 15)];
    }
}

#[inline(never)]
pub fn base64_encode(out: &mut [u8], input: &[u8]) {
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (four, three) in out.chunks_exact_mut(4).zip(input.chunks_exact(3)) {
        let word = u32::from(three[0]) << 16 | u32::from(three[1]) << 8 | u32::from(three[2]);
        for (digit, shift) in four.iter_mut().zip([18, 12, 6, 0]) {
            *digit = DIGITS[(word >> shift & 63) as usize];
        }
    }
}

#[inline(never)]
pub fn utf8_length(input: &[u8]) -> usize {
    input.iter().filter(|&&byte| byte & 0xC0 != 0x80).count()
}

#[inline(never)]
pub fn find_marker(input: &[u8]) -> Option<usize> {
    input.iter().position(|&byte| byte == 0)
}

#[inline(never)]
pub fn int8_dot(x: &[u8], y: &[i8]) -> i32 {
    x.iter()
        .zip(y)
        .map(|(&x, &y)| i32::from(x) * i32::from(y))
        .sum()
}

#[inline(never)]
pub fn undo_deltas(out: &mut [u16], deltas: &[u16]) {
    let mut sum = 0u16;
    for (value, &delta) in out.iter_mut().zip(deltas) {
        sum = sum.wrapping_add(delta);
        *value = sum;
    }
}

#[inline(never)]
pub fn hash_partition(out: &mut [u32], keys: &[u32], parts: u32) {
    for (part, key) in out.iter_mut().zip(keys) {
        *part = key.wrapping_mul(0x9e37_79b1) % parts;
    }
}
