//! Random numbers that depend on the arm alone, so that no order of events changes them.

/// Uniform on 0..1.
#[inline(always)]
pub(crate) fn draw(seed: u64, arm: u32) -> f32 {
    let z = (seed ^ 0x2545_F491_4F6C_DD1D).wrapping_mul(0xD1B5_4A32_D192_ED03);
    let z = (z ^ u64::from(arm)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let z = (z ^ (z >> 32)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    (z >> 40) as i32 as f32 / (1 << 24) as f32
}
