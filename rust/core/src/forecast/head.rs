//! The trained network. `training/head.py` is the same one in PyTorch, and `make train` fits it.
//!
//! ```text
//! c   = relu(context·W + b)                once for each level
//! h₁  = relu(inputs·W + c·W + b)
//! h₂  = relu(h₁·W + c·W + b)
//! out = h₂·W + inputs·W + c·W + b
//! ```

use pulp::Simd;

use crate::base::vectors::{Aligned, BLOCK, LANES, Lanes, add_product};
use crate::config::fitted::WEIGHTS;

/// How many numbers the head reads of an arm.
pub const INPUTS: usize = 25;
/// How many it reads of the arm's level, and of the search as a whole.
pub const CONTEXT: usize = 47;
/// The widths of its layers. It runs for every arm of a pool, so they are small.
const SUMMARY: usize = 32;
const FIRST: usize = 48;
const SECOND: usize = 32;
/// Five are used.
const OUTPUTS: usize = BLOCK;

const OF_CONTEXT: usize = (CONTEXT + 1) * SUMMARY + (SUMMARY + 1) * (FIRST + SECOND + OUTPUTS);
const _: () =
    assert!(WEIGHTS == OF_CONTEXT + INPUTS * (FIRST + OUTPUTS) + FIRST * SECOND + SECOND * OUTPUTS);

/// The largest odds: they are summed by size, in bins that end here.
pub(crate) const MOST_ODDS: f32 = 1000.0;

/// What is predicted of one arm, or with [`Lanes`] of several.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Prediction<T = f32> {
    /// Its part of the odds that the answer is wrong. Arms that would pass the bar together split
    /// those between them, so a sum A over all arms gives the risk A / (1 + A).
    pub odds: T,
    /// The same if its bar were no lower than the score that it is measured from.
    pub raised_odds: T,
    /// The chance that it ends above the bar.
    pub chance: T,
    /// The 10%, 50% and 90% quantiles of its final score, warped.
    pub quantiles: [T; 3],
    /// The part of its least odds that the evidence leaves, from 0 to 1. That is the skill of the
    /// columns if it has not run, and otherwise its rank among the scores at its level.
    pub unexcluded: T,
}

impl Prediction<Lanes> {
    #[inline(always)]
    pub(super) fn lane(&self, lane: usize) -> Prediction {
        Prediction {
            odds: self.odds[lane],
            raised_odds: self.raised_odds[lane],
            chance: self.chance[lane],
            unexcluded: self.unexcluded[lane],
            quantiles: std::array::from_fn(|k| self.quantiles[k][lane]),
        }
    }
}

/// What a level's context adds to each layer.
#[derive(Debug, Clone)]
pub(super) struct Biases([f32; FIRST], [f32; SECOND], [f32; OUTPUTS]);

/// The weights that have yet to be read, in the order of the formulas. A matrix has a row per input.
pub(super) struct Head<'a>(&'a [f32]);

impl<'a> Head<'a> {
    #[inline(always)]
    pub fn new(weights: &'a [f32]) -> Self {
        Self(weights)
    }

    #[inline(always)]
    fn matrix<const N: usize>(&mut self, rows: usize) -> &'a [[f32; N]] {
        let matrix;
        (matrix, self.0) = self.0.split_at(rows * N);
        matrix.as_chunks().0
    }

    fn affine<const N: usize>(&mut self, inputs: &[f32]) -> [f32; N] {
        let mut sums = [0.0; N];
        for (row, input) in self
            .matrix::<N>(inputs.len() + 1)
            .iter()
            .zip(inputs.iter().chain(&[1.0]))
        {
            (sums.iter_mut().zip(row)).for_each(|(sum, weight)| *sum += input * weight);
        }
        sums
    }

    /// Sets `sums` to the `biases` plus the product with the next matrix.
    #[inline(always)]
    fn layer<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        sums: &mut [Lanes; N],
        biases: &[f32; N],
        inputs: &[Lanes],
    ) {
        for (sum, &bias) in sums.iter_mut().zip(biases) {
            *sum = [bias; LANES];
        }
        add_product(simd, sums, inputs, self.matrix(inputs.len()));
    }

    pub fn biases(mut self, context: &[f32; CONTEXT]) -> Biases {
        let mut summary: [f32; SUMMARY] = self.affine(context);
        relu(&mut summary);
        Biases(
            self.affine(&summary),
            self.affine(&summary),
            self.affine(&summary),
        )
    }

    /// The logarithm of the odds, the logit of the chance, and the three quantiles.
    #[inline(always)]
    pub fn outputs<S: Simd>(
        self,
        simd: S,
        biases: &Biases,
        inputs: &[Lanes; INPUTS],
    ) -> [Lanes; OUTPUTS] {
        let (mut head, mut outputs) = (Self(&self.0[OF_CONTEXT..]), [[0.0; LANES]; OUTPUTS]);
        let Aligned((first, second)) =
            &mut Aligned(([[0.0; LANES]; FIRST], [[0.0; LANES]; SECOND]));
        head.layer(simd, first, &biases.0, inputs);
        relu(first.as_flattened_mut());
        head.layer(simd, second, &biases.1, first);
        relu(second.as_flattened_mut());
        head.layer(simd, &mut outputs, &biases.2, second);
        add_product(simd, &mut outputs, inputs, head.matrix(INPUTS));
        outputs
    }
}

#[inline(always)]
fn relu(values: &mut [f32]) {
    for value in values {
        *value = if *value < 0.0 { 0.0 } else { *value };
    }
}
