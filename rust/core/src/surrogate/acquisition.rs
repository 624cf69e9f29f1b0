//! The one rule: an action is worth its expected improvement of the answer, for the price of finishing
//! its arm. It reads only distributions and prices. [`Proposer`] finds the point that is worth most.

use statrs::function::erf::erfc;

use super::{Normal, Outlook, Run, Surrogate};
use crate::config::domain::Axis;
use crate::config::fitted::ValueOptions;

/// A search for a point draws this many uniformly, and as many near the best runs.
const DRAWN: usize = 96;
/// It then takes this many steps of each size from the best few that it has.
const SIZES: [f64; 4] = [0.15, 0.07, 0.03, 0.01];
const STEPS: usize = 64;
const PARENTS: usize = 5;
/// Those steps seldom add more than this to the logarithm of the value. Giving up by it saves a tenth of
/// the time, at the same regret.
const MOST_GAIN: f64 = 0.5;

/// A point is crowded if this many runs lie this near it on every axis.
const CROWD: usize = 4;
const REACH: f64 = 0.05;

/// A point that might be trained, or trained further.
#[derive(Debug, Clone, Default)]
pub(crate) struct Candidate {
    pub point: Vec<f64>,
    /// Its place among the surrogate's runs, if it has begun.
    pub run: Option<usize>,
    pub hint: f64,
}

/// What finishing a candidate takes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Price {
    /// The cost of its full training, over that of a usual one.
    pub relative: f64,
    /// The part of that which is still to pay.
    pub left: f64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Acquisition<'a> {
    /// The warped score to improve on.
    pub incumbent: f64,
    /// The part of the budget that is left. Early on, cheap and unknown points are worth more.
    pub early: f64,
    pub options: &'a ValueOptions,
}

/// ln E[max(0, Y − bar)], also far into the tail.
fn log_improvement(score: Normal, bar: f64) -> f64 {
    let z = (score.mean - bar) / score.deviation;
    let log_density = -z * z / 2.0 - 0.5 * std::f64::consts::TAU.ln();
    score.deviation.ln()
        + match z > -6.0 {
            true => (z * erfc(-z / std::f64::consts::SQRT_2) / 2.0 + log_density.exp()).ln(),
            false => log_density - (z * z + 3.0).ln(),
        }
}

impl Acquisition<'_> {
    /// The logarithm of its worth. −∞ if it cannot be paid for.
    pub fn value(&self, outlook: Outlook, begun: bool, price: Option<Price>) -> f64 {
        let (options, Some(price)) = (self.options, price) else {
            return f64::NEG_INFINITY;
        };
        let cooled = |late: f32, early: f32| f64::from(late) + self.early * f64::from(early - late);
        let (spread, bonus) = match begun {
            true => (
                options.spread_of_begun.into(),
                cooled(options.begun_late, options.begun_early),
            ),
            false => (cooled(options.spread_late, options.spread_early), 0.0),
        };
        let score = Normal {
            deviation: outlook.score.deviation * spread,
            ..outlook.score
        };
        log_improvement(score, self.incumbent) + 2.0 * outlook.sound.ln() + bonus
            - cooled(options.cost_late, options.cost_early) * price.relative.ln()
            - f64::from(options.left_exponent) * price.left.ln()
    }
}

/// A search of a domain, by random steps from the best points so far.
pub(crate) struct Proposer<'a> {
    pub surrogate: &'a Surrogate,
    pub acquisition: Acquisition<'a>,
    pub axes: &'a [Axis],
    /// None of these is proposed again.
    pub runs: &'a [Run],
    pub price: &'a dyn Fn(&[f64]) -> Option<Price>,
    pub rng: fastrand::Rng,
}

impl Proposer<'_> {
    /// The best point, with its value. It starts from these `seeds` too, and gives up once it has
    /// no hope of a value above `wanted`.
    pub fn best(&mut self, seeds: Vec<Candidate>, wanted: f64) -> Option<(f64, Candidate)> {
        let near = |own: &mut Self, count: usize| -> Vec<Candidate> {
            let parents = seeds.iter().cycle().take(count).enumerate();
            parents
                .map(|(at, parent)| own.near(parent, SIZES[at / seeds.len() % 3]))
                .collect()
        };
        let first = near(self, DRAWN / 3);
        let mut best = self.ranked(Vec::new(), first);
        if best
            .first()
            .is_some_and(|own| own.0 + 2.0 * MOST_GAIN < wanted)
        {
            return None;
        }
        let mut more = near(self, DRAWN - DRAWN / 3);
        more.extend((0..DRAWN).map(|_| self.drawn()));
        best = self.ranked(best, more);
        for size in SIZES {
            if best.first()?.0 + MOST_GAIN < wanted {
                return None;
            }
            let steps = (0..STEPS)
                .map(|at| self.near(&best[at % best.len()].1, size))
                .collect();
            best = self.ranked(best, steps);
        }
        best.into_iter().next().filter(|own| own.0 > wanted)
    }

    fn ranked(
        &self,
        mut best: Vec<(f64, Candidate)>,
        mut new: Vec<Candidate>,
    ) -> Vec<(f64, Candidate)> {
        new.retain(|own| !self.crowded(&own.point));
        let outlooks = self.surrogate.posterior(&new);
        for (outlook, own) in outlooks.into_iter().zip(new) {
            let value = self
                .acquisition
                .value(outlook, false, (self.price)(&own.point));
            best.extend(value.is_finite().then_some((value, own)));
        }
        best.sort_by(|a, b| b.0.total_cmp(&a.0));
        best.dedup_by(|a, b| same(&a.1.point, &b.1.point));
        let fresh =
            |own: &(f64, Candidate)| !self.runs.iter().any(|run| same(&run.point, &own.1.point));
        best.into_iter().filter(fresh).take(PARENTS).collect()
    }

    /// Near the best score the warp makes a hair's breadth look like a gain, which would hold a search at a
    /// local optimum for good. So every other proposal keeps away from where many runs lie.
    fn crowded(&self, point: &[f64]) -> bool {
        let near = |run: &&Run| within(REACH, &run.point, point);
        self.runs.len() % 2 == 1 && self.runs.iter().filter(near).count() >= CROWD
    }

    fn drawn(&mut self) -> Candidate {
        let mut point = vec![f64::NAN; self.axes.len()];
        Axis::settle(self.axes, &mut point, &mut self.rng);
        Candidate {
            point,
            ..Candidate::default()
        }
    }

    /// Some settings move, by more along an axis that matters less.
    fn near(&mut self, parent: &Candidate, size: f64) -> Candidate {
        let (mut point, rng) = (parent.point.clone(), &mut self.rng);
        let width = point.len();
        let (certain, share) = (rng.usize(..width), [0.0, 0.3, 0.7][rng.usize(..3)]);
        for (at, (value, axis)) in point.iter_mut().zip(self.axes).enumerate() {
            if at != certain && rng.f64() >= share {
                continue;
            }
            let reach = (self.surrogate.process.length(at) / (0.25 * (width as f64).sqrt()))
                .sqrt()
                .clamp(0.5, 2.0);
            let normal = (rng.f64() + rng.f64() + rng.f64() - 1.5) * 2.0;
            *value = match axis.choices {
                Some(_) if at == certain || rng.f64() < size => f64::NAN,
                Some(_) => *value,
                None => {
                    *value + normal * (size * reach).max(axis.spacing() * f64::from(at == certain))
                }
            };
        }
        Axis::settle(self.axes, &mut point, rng);
        Candidate {
            point,
            run: None,
            hint: parent.hint,
        }
    }
}

fn same(a: &[f64], b: &[f64]) -> bool {
    within(1e-6, a, b)
}

fn within(distance: f64, a: &[f64], b: &[f64]) -> bool {
    a.iter()
        .zip(b)
        .all(|(a, b)| (a - b).abs() < distance || a.is_nan() && b.is_nan())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tuning::Tuning;

    #[test]
    fn more_gain_and_less_price_are_worth_more() {
        let options = &Tuning::default().value;
        let value = |mean, relative, left| {
            let score = Normal {
                mean,
                deviation: 0.1,
            };
            let acquisition = Acquisition {
                incumbent: 0.0,
                early: 0.5,
                options,
            };
            acquisition.value(
                Outlook { score, sound: 1.0 },
                true,
                Some(Price { relative, left }),
            )
        };
        let means = (-300..30).map(|at| value(f64::from(at) / 100.0, 1.0, 1.0));
        assert!(means.is_sorted_by(|a, b| a.is_finite() && a < b));
        assert!(value(0.0, 0.1, 1.0).min(value(0.0, 1.0, 0.1)) > value(0.0, 1.0, 1.0));
    }
}
