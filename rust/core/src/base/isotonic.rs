//! Isotonic regression.

/// The non-decreasing sequence nearest to `values` in weighted least squares, by pooling adjacent
/// violators. Weights must be positive.
pub(crate) fn isotonic(values: &[f64], weights: &[f64]) -> Vec<f64> {
    // (mean, weight, length) of each pooled block.
    let mut blocks: Vec<(f64, f64, usize)> = Vec::with_capacity(values.len());
    for (&value, &weight) in values.iter().zip(weights) {
        let mut block = (value, weight, 1);
        while let Some((mean, weight, length)) = blocks.pop_if(|last| last.0 > block.0) {
            let total = weight + block.1;
            let mean = mean + (block.0 - mean) * block.1 / total;
            block = (mean, total, length + block.2);
        }
        blocks.push(block);
    }
    let spread = |(mean, _, length)| std::iter::repeat_n(mean, length);
    blocks.into_iter().flat_map(spread).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_matches_the_max_min_formula() {
        let mut rng = fastrand::Rng::with_seed(3);
        for length in 1..25 {
            let values: Vec<f64> = (0..length).map(|_| rng.f64()).collect();
            let weights: Vec<f64> = (0..length).map(|_| 0.1 + rng.f64()).collect();
            let mean = |from: usize, to: usize| {
                (from..=to).map(|i| values[i] * weights[i]).sum::<f64>()
                    / weights[from..=to].iter().sum::<f64>()
            };
            for (i, fitted) in isotonic(&values, &weights).into_iter().enumerate() {
                let lowest = |from| (i..length).map(|to| mean(from, to)).fold(2.0, f64::min);
                let expected = (0..=i).map(lowest).fold(0.0, f64::max);
                assert!((fitted - expected).abs() < 1e-12);
            }
        }
    }
}
