//! The trained network. `training/head.py` is the same one in PyTorch, and `make train` fits it.
//!
//! ```text
//! c   = relu(context·W + b)                once for each level
//! h₁  = relu(inputs·W + c·W + b)
//! h₂  = relu(h₁·W + c·W + b)
//! out = h₂·W + inputs·W + c·W + b
//! ```

use pulp::{Simd, WithSimd};

use crate::base::vectors::widest;
use crate::config::fitted::WEIGHTS;

/// How many numbers the head reads of an arm.
pub const INPUTS: usize = 24;
/// How many it reads of the arm's level, and of the search as a whole.
pub const CONTEXT: usize = 44;
const SUMMARY: usize = 32;
const FIRST: usize = 48;
const SECOND: usize = 32;
/// Five are used. A whole vector register costs no more.
const OUTPUTS: usize = 8;

const OF_CONTEXT: usize = (CONTEXT + 1) * SUMMARY + (SUMMARY + 1) * (FIRST + SECOND + OUTPUTS);
const _: () =
    assert!(WEIGHTS == OF_CONTEXT + INPUTS * (FIRST + OUTPUTS) + FIRST * SECOND + SECOND * OUTPUTS);

/// The largest odds: they are summed by size, in bins that end here.
pub(crate) const MOST_ODDS: f32 = 1000.0;

/// What is predicted of one arm.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Prediction {
    /// Its part of the odds that the answer is wrong. Arms that would pass the bar together split
    /// those between them, so a sum A over all arms gives the risk A / (1 + A).
    pub odds: f32,
    /// The chance that it ends above the bar.
    pub chance: f32,
    /// The 10%, 50% and 90% quantiles of its final score, warped.
    pub quantiles: [f32; 3],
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

    /// Adds the product with the next matrix. It rounds each term, so that every width of vector
    /// gives the same.
    #[inline(always)]
    fn add<const N: usize>(&mut self, mut sums: [f32; N], inputs: &[f32]) -> [f32; N] {
        let matrix;
        (matrix, self.0) = self.0.split_at(inputs.len() * N);
        for (row, input) in matrix.as_chunks::<N>().0.iter().zip(inputs) {
            for i in 0..N {
                sums[i] += input * row[i];
            }
        }
        sums
    }

    fn affine<const N: usize>(&mut self, inputs: &[f32]) -> [f32; N] {
        let sums = self.add([0.0; N], inputs);
        self.add(sums, &[1.0])
    }

    pub fn biases(mut self, context: &[f32; CONTEXT]) -> Biases {
        let summary: [f32; SUMMARY] = relu(self.affine(context));
        Biases(
            self.affine(&summary),
            self.affine(&summary),
            self.affine(&summary),
        )
    }

    #[inline]
    pub fn predict(self, biases: &Biases, inputs: &[f32; INPUTS]) -> Prediction {
        struct Pass<'a>(Head<'a>, &'a Biases, &'a [f32; INPUTS]);
        impl WithSimd for Pass<'_> {
            type Output = [f32; OUTPUTS];

            #[inline(always)]
            fn with_simd<S: Simd>(self, _: S) -> Self::Output {
                let Self(mut head, biases, inputs) = self;
                let first = relu(head.add(biases.0, inputs));
                let second = relu(head.add(biases.1, &first));
                let outputs = head.add(biases.2, &second);
                head.add(outputs, inputs)
            }
        }
        let [odds, logit, low, median, high, ..] =
            widest().dispatch(Pass(Self(&self.0[OF_CONTEXT..]), biases, inputs));
        Prediction {
            // `min` turns odds that cannot be worked out into the highest.
            odds: odds.exp().min(MOST_ODDS),
            chance: (1.0 / (1.0 + (-logit).exp())).min(1.0),
            quantiles: [low.min(median), median, high.max(median)],
        }
    }
}

#[inline(always)]
fn relu<const N: usize>(mut values: [f32; N]) -> [f32; N] {
    for value in &mut values {
        *value = if *value < 0.0 { 0.0 } else { *value };
    }
    values
}
