//! A few points that stand for all the samples of a level, chosen by a pivoted Cholesky
//! factorisation. A forecast then takes the same time however many arms have run.

use faer::{Mat, MatRef, Par};
use pulp::{Simd, WithSimd};

use super::kernel::{Inputs, Kernel, blocks};
use crate::base::vectors::{LANES, Lanes, widest};

/// The most points in a basis.
pub(super) const SIZE: usize = 3 * LANES;
/// A point adds nothing once the basis leaves less than this part of its variance.
const SPANNED: f32 = 2e-3;

#[derive(Debug, Clone)]
pub(super) struct Basis {
    pub points: Vec<Inputs>,
    /// From a point's covariances with the basis to its coordinates. Lower triangular.
    pub whiten: Mat<f32>,
}

/// The samples in a basis.
pub(super) struct Spanned {
    /// A row for each sample.
    pub coordinates: Mat<f32>,
    /// The variance of each that the basis leaves.
    pub left: Vec<f32>,
    /// All of its variance.
    pub own: Vec<f32>,
}

pub(super) fn choose(kernel: &Kernel, samples: &[Inputs]) -> (Basis, Spanned) {
    widest().dispatch(Choose { kernel, samples })
}

struct Choose<'a> {
    kernel: &'a Kernel,
    samples: &'a [Inputs],
}

impl WithSimd for Choose<'_> {
    type Output = (Basis, Spanned);

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Self::Output {
        let Self { kernel, samples } = self;
        let (all, n) = (blocks(samples.iter().copied()), samples.len());
        let own: Vec<f32> = all.iter().flat_map(|x| kernel.own(x)).take(n).collect();
        let mut left = own.clone();
        let scale: Vec<f32> = left.iter().map(|own| 1.0 / own).collect();
        let mut columns: Vec<Lanes> = Vec::with_capacity(SIZE * all.len());
        let mut pivots = Vec::new();
        while pivots.len() < SIZE {
            let (mut pivot, mut most) = (0, 0.0);
            for (at, (left, scale)) in left.iter().zip(&scale).enumerate() {
                // The margin leaves near ties to the order of the samples, and not to rounding.
                if left * scale > 1.001 * most {
                    (pivot, most) = (at, left * scale);
                }
            }
            if most < SPANNED {
                break;
            }
            let mut own = [0.0; SIZE];
            for (own, column) in own.iter_mut().zip(columns.chunks_exact(all.len())) {
                *own = column.as_flattened()[pivot];
            }
            let root = 1.0 / left[pivot].sqrt();
            for (at, block) in all.iter().enumerate() {
                let mut new = kernel.across(&samples[pivot], block);
                for (k, own) in own[..pivots.len()].iter().enumerate() {
                    let earlier = &columns[k * all.len() + at];
                    for i in 0..LANES {
                        new[i] -= own * earlier[i];
                    }
                }
                for value in &mut new {
                    *value *= root;
                }
                columns.push(new);
            }
            let new = columns[pivots.len() * all.len()..].as_flattened();
            for (left, new) in left.iter_mut().zip(new) {
                *left = (*left - new * new).max(0.0);
            }
            pivots.push(pivot);
        }
        let (m, rows) = (pivots.len(), all.len() * LANES);
        let coordinates = MatRef::from_column_major_slice(columns.as_flattened(), rows, m);
        let factor = Mat::from_fn(m, m, |i, j| coordinates[(pivots[i], j)]);
        let basis = Basis {
            points: pivots.iter().map(|&at| samples[at]).collect(),
            whiten: inverse_of_lower(factor.as_ref()),
        };
        let coordinates = coordinates.subrows(0, n).to_owned();
        (
            basis,
            Spanned {
                coordinates,
                left,
                own,
            },
        )
    }
}

pub(super) fn inverse_of_lower(factor: MatRef<f32>) -> Mat<f32> {
    let mut inverse = Mat::zeros(factor.nrows(), factor.nrows());
    faer::linalg::triangular_inverse::invert_lower_triangular(inverse.as_mut(), factor, Par::Seq);
    inverse
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forecast::kernel::Weighted;

    #[test]
    fn coordinates_give_back_the_kernel() {
        let mut rng = fastrand::Rng::with_seed(4);
        let mut draw = || 3.0 * rng.f32() - 1.5;
        let point = |_| Inputs {
            place: [draw(), 0.0],
            rank: [draw(), 0.0],
            unseen: draw().abs(),
            columns: std::array::from_fn(|_| draw()),
            ..Inputs::default()
        };
        let samples: Vec<Inputs> = (0..40).map(point).collect();
        let column = Weighted {
            column: 0,
            weight: 1.0,
            furthest: f32::INFINITY,
            sloped: 1.0,
        };
        let kernel = Kernel {
            columns: vec![column],
            sharpness: [1.0; 2],
            joint: 1.0,
            single: 1.0,
            slopes: 1.0,
            curve: 1.0,
            both: 1.0,
            line: 1.0,
            constant: 1.0,
            curve_sharpness: [1.0; 2],
            shared: 0.5,
        };
        let (
            _,
            Spanned {
                coordinates,
                left,
                own,
            },
        ) = choose(&kernel, &samples);
        let product = &coordinates * coordinates.transpose();
        let all = blocks(samples.iter().copied());
        for (i, x) in samples.iter().enumerate() {
            assert!((product[(i, i)] + left[i] - own[i]).abs() < 1e-3);
            assert!((kernel.across(x, &all[i / LANES])[i % LANES] - own[i]).abs() < 1e-3);
            for j in 0..samples.len() {
                let exact = kernel.across(x, &all[j / LANES])[j % LANES];
                assert!((product[(i, j)] - exact).abs() < 0.03);
            }
        }
    }
}
