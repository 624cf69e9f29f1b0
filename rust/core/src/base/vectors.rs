//! Vector instructions, chosen at run time so that one wheel serves every processor.

use pulp::{Arch, Simd};

/// Arms are worked on this many at a time, each in a lane of its own.
pub(crate) const LANES: usize = 16;
/// A product sums this many outputs side by side, which keeps them in registers.
pub(crate) const BLOCK: usize = 8;

pub(crate) type Lanes = [f32; LANES];

/// So that no load spans two lines of cache.
#[repr(align(64))]
pub(crate) struct Aligned<T>(pub T);

/// The widest that this processor has.
#[inline]
pub(crate) fn widest() -> Arch {
    match cfg!(feature = "baseline") {
        true => Arch::Scalar,
        false => Arch::new(),
    }
}

/// Runs a closure on those. It must be marked `#[inline(always)]`, and so must what it calls.
#[inline]
pub(crate) fn on_widest(work: impl FnMut()) {
    struct Work<F>(F);
    impl<F: FnMut()> pulp::WithSimd for Work<F> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(mut self, _: S) {
            self.0();
        }
    }
    widest().dispatch(Work(work));
}

/// Adds `inputs` · `matrix` to `sums`, in each lane. The matrix has a row for each input, and `N` is
/// a multiple of [`BLOCK`]. Each term is rounded, so that every width of vector gives the same.
#[inline(always)]
pub(crate) fn add_product<S: Simd, const N: usize>(
    simd: S,
    sums: &mut [Lanes; N],
    inputs: &[Lanes],
    matrix: &[[f32; N]],
) {
    for (block, sums) in sums.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
        for part in 0..LANES / S::F32_LANES {
            let mut held = [simd.splat_f32s(0.0); BLOCK];
            for (held, sum) in held.iter_mut().zip(&*sums) {
                *held = S::as_simd_f32s(sum).0[part];
            }
            for (input, row) in inputs.iter().zip(matrix) {
                let input = S::as_simd_f32s(input).0[part];
                for (held, &weight) in held.iter_mut().zip(&row.as_chunks::<BLOCK>().0[block]) {
                    *held = simd.add_f32s(*held, simd.mul_f32s(input, simd.splat_f32s(weight)));
                }
            }
            for (sum, held) in sums.iter_mut().zip(held) {
                S::as_mut_simd_f32s(sum).0[part] = held;
            }
        }
    }
}
