//! Which columns the forecast reads, and how much each weighs.

use super::curves::Curves;
use super::kernel::{WIDTH, Weighted};
use super::profile::mean;
use crate::config::fitted::ForecastOptions;

/// One for each choice that a column can have.
const BINS: usize = 257;
/// Two choices are as far apart as the two halves of a number's range.
const BETWEEN_CHOICES: f32 = 3.0;
/// With this many curves, a column with less than this part of the weight is not read. It would hardly
/// change a forecast, and takes as long as any other.
const ENOUGH_CURVES: usize = 1000;
const NEGLIGIBLE: f32 = 0.008;

/// The part of the variance of `targets` that bins of a column explain, beyond what chance would.
fn explained(bins: &[u16], targets: &[f32]) -> f32 {
    let centre = mean(targets.iter().copied());
    let (mut sums, mut counts, mut total) = ([0.0; BINS], [0.0; BINS], 1e-6);
    for (&bin, target) in bins.iter().zip(targets) {
        sums[bin as usize] += target - centre;
        counts[bin as usize] += 1.0;
        total += (target - centre).powi(2);
    }
    let between: f32 = sums
        .iter()
        .zip(counts)
        .map(|(sum, count)| sum * sum / (count + 1.0))
        .sum();
    let filled = counts.iter().filter(|&&count| count > 0.0).count() as f32;
    (between / total - 0.5 * (filled - 1.0) / targets.len() as f32).max(0.0)
}

/// The columns that say most of the curves' first and latest `scores`, and the part of the latest that
/// they explain. A column that has said nothing yet keeps some weight, as the curves may be too few.
pub(super) fn weigh(
    curves: &Curves,
    scores: &[Vec<(u8, f32)>],
    options: &ForecastOptions,
) -> (Vec<Weighted>, f32) {
    let scored: Vec<usize> = (0..scores.len())
        .filter(|&at| !scores[at].is_empty())
        .collect();
    let targets: [Vec<f32>; 2] = [
        scored.iter().map(|&at| scores[at][0].1).collect(),
        scored
            .iter()
            .map(|&at| scores[at][scores[at].len() - 1].1)
            .collect(),
    ];
    let (benefit, mut in_all) = (options.benefit / scored.len().max(1) as f32, 0.0);
    let weighted = |(column, &categorical): (usize, &bool)| {
        let bin = |place: f32| match categorical {
            true => (place / 10.0) as u16,
            false => [-0.85, 0.0, 0.85]
                .iter()
                .filter(|&&edge| place > edge)
                .count() as u16,
        };
        let bins: Vec<u16> = scored
            .iter()
            .map(|&at| bin(curves.place(at, column)))
            .collect();
        let parts = targets.each_ref().map(|targets| explained(&bins, targets));
        in_all += parts[1];
        Weighted {
            column,
            weight: parts
                .iter()
                .map(|part| (part + benefit).powf(options.focus))
                .sum(),
            furthest: if categorical {
                BETWEEN_CHOICES
            } else {
                f32::INFINITY
            },
            sloped: 0.0,
        }
    };
    let mut all: Vec<Weighted> = curves
        .categorical
        .iter()
        .enumerate()
        .map(weighted)
        .collect();
    all.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    all.truncate(WIDTH);
    let least = NEGLIGIBLE * all.iter().map(|column| column.weight).sum::<f32>();
    all.retain(|column| column.weight >= least || scored.len() < ENOUGH_CURVES);
    let total: f32 = all.iter().map(|column| column.weight).sum();
    for own in &mut all {
        own.weight /= total;
        own.sloped = own.weight * f32::from(!curves.categorical[own.column]);
    }
    (all, in_all.min(1.5))
}
