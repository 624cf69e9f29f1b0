//! Bayesian linear regression, with each sample's error when it is left out.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par, Side};

use super::basis::inverse_of_lower;

/// No sample is taken to be more exact than this part of its prior variance, which keeps the fit
/// within single precision.
pub(super) const LEAST_NOISE: f32 = 2e-4;

pub(super) fn product(a: MatRef<f32>, b: MatRef<f32>) -> Mat<f32> {
    let mut product = Mat::zeros(a.nrows(), b.ncols());
    matmul(&mut product, Accum::Replace, a, b, 1.0, Par::Seq);
    product
}

/// The prior on each slope is a unit normal.
pub(super) struct Posterior {
    /// The inverse of the Cholesky factor of the precision.
    pub root: Mat<f32>,
    /// A column for each target.
    pub slopes: Mat<f32>,
    /// For each sample: the error in its first target when it is left out, and the part of that
    /// error's variance that is its own noise.
    pub misses: Vec<(f32, f32)>,
    /// The samples in the posterior's own coordinates, and one over the spread of their noise.
    white: Mat<f32>,
    scale: Vec<f32>,
}

impl Posterior {
    pub fn new(x: MatRef<f32>, targets: MatRef<f32>, noise: &[f32]) -> Option<Self> {
        let scale: Vec<f32> = noise.iter().map(|variance| 1.0 / variance.sqrt()).collect();
        let scaled = |of: MatRef<f32>| {
            let mut scaled = of.to_owned();
            for j in 0..of.ncols() {
                (scaled.col_as_slice_mut(j).iter_mut().zip(&scale)).for_each(|(x, s)| *x *= s);
            }
            scaled
        };
        let (x, y) = (scaled(x), scaled(targets));
        let mut precision = product(x.transpose(), x.as_ref());
        (0..x.ncols()).for_each(|j| precision[(j, j)] += 1.0);
        let root = inverse_of_lower(precision.llt(Side::Lower).ok()?.L());
        let white = product(x.as_ref(), root.transpose());
        let moments = product(white.transpose(), y.as_ref());
        let fitted = product(white.as_ref(), moments.subcols(0, 1));
        let mut own = vec![1.0; x.nrows()];
        for j in 0..x.ncols() {
            (own.iter_mut().zip(white.col_as_slice(j))).for_each(|(own, x)| *own -= x * x);
        }
        let miss = |(i, own): (usize, f32)| {
            let own = own.max(LEAST_NOISE);
            ((y[(i, 0)] - fitted[(i, 0)]) / scale[i] / own, own)
        };
        Some(Self {
            slopes: product(root.transpose(), moments.as_ref()),
            misses: own.into_iter().enumerate().map(miss).collect(),
            root,
            white,
            scale,
        })
    }

    /// The slopes for further targets of the same samples.
    pub fn slopes_for(&self, targets: MatRef<f32>) -> Mat<f32> {
        let scaled = Mat::from_fn(targets.nrows(), targets.ncols(), |i, j| {
            targets[(i, j)] * self.scale[i]
        });
        product(
            self.root.transpose(),
            product(self.white.transpose(), scaled.as_ref()).as_ref(),
        )
    }
}
