//! Which columns the forecast reads, and how much each weighs.

use super::kernel::{WIDTH, Weighted};
use super::profile::mean;
use crate::config::tuning::ForecastOptions;
use crate::store::features::Column;

const BINS: usize = 16;
/// Two choices are as far apart as the two halves of a number's range.
const BETWEEN_CHOICES: f32 = 3.0;

/// The part of the variance of `targets` that bins of a column explain, beyond what chance would.
fn explained(bins: &[u8], targets: &[f32]) -> f32 {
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

/// The columns that say most of these `targets`, each of which has a value for every case. A column
/// that has said nothing yet keeps some weight, as the cases may be too few to show it.
pub(super) fn weigh(
    columns: &[Column],
    places: impl Fn(&Column) -> Vec<f32>,
    targets: &[Vec<f32>; 2],
    options: &ForecastOptions,
) -> Vec<Weighted> {
    let weighted = |(at, column): (usize, &Column)| {
        let bin = |place: f32| match column.categorical {
            true => ((place / 10.0) as usize % BINS) as u8,
            false => [-0.85, 0.0, 0.85]
                .iter()
                .filter(|&&edge| place > edge)
                .count() as u8,
        };
        let bins: Vec<u8> = places(column).into_iter().map(bin).collect();
        let benefit = options.benefit / bins.len().max(1) as f32;
        let weight = |targets: &Vec<f32>| (explained(&bins, targets) + benefit).powf(options.focus);
        Weighted {
            column: at,
            weight: targets.iter().map(weight).sum(),
            furthest: if column.categorical {
                BETWEEN_CHOICES
            } else {
                f32::INFINITY
            },
        }
    };
    let mut all: Vec<Weighted> = columns.iter().enumerate().map(weighted).collect();
    all.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    all.truncate(WIDTH);
    let total: f32 = all.iter().map(|column| column.weight).sum();
    all.iter_mut().for_each(|column| column.weight /= total);
    all
}
