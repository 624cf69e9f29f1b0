//! The seeds that trainers get. Stored checkpoints depend on these values: never change them.

/// That of the first run in a `stream` of a search. Stream 0 is the one that all arms can share.
#[inline]
pub fn first_seed(search: u64, stream: u64) -> u32 {
    // SplitMix64's finaliser.
    let mut z = (search.wrapping_add(1).wrapping_mul(0xD1B5_4A32_D192_ED03))
        .wrapping_add(stream.wrapping_mul(0x9E37_79B9_7F4A_7C15));
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    (z >> 33) as u32
}

/// That of the run so many `repeats` after the one with this `seed`. It is below 2^31.
#[inline]
pub fn later_seed(seed: u32, repeats: u32) -> u32 {
    seed.wrapping_add(repeats.wrapping_mul(0x9E37_79B1)) & 0x7FFF_FFFF
}
