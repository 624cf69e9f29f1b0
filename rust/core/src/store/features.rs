//! The pool's columns as a forecast reads them: a byte for each cell, and a place for each byte.
//!
//! Numbers are placed by rank, so units, logarithms and outliers change nothing.

use crate::base::parallel::in_parts_of;
use crate::base::prefetch::prefetch;
use crate::config::curve::Curve;
use crate::config::setup::{Setup, Values};

pub(crate) const CODES: usize = 256;
/// Codes come from a sample of this many cells: sorting a million would outlast the search.
const SAMPLE: usize = 8192;
/// A column with this few values in that sample is read whole, for those that are rare.
const FEW: usize = 32;
/// The steps of a binary search for a code, and how many cells are searched for at once.
const STEPS: [u8; 8] = [128, 64, 32, 16, 8, 4, 2, 1];
const ABREAST: usize = 64;
/// A thread is worth starting for this many such groups.
const LEAST_PART: usize = 256;
/// The standard deviation of a uniform rank.
const RANK_SPREAD: f32 = 0.29;
/// What stands for a missing value. It ranks below every number.
const MISSING: f64 = f64::MIN;

/// Where a column comes from, and so where an earlier search's curve has its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Capacity(usize),
    Feature(usize),
    /// The prior, and then the hints.
    Prior(usize),
}

#[derive(Debug, Clone)]
pub(crate) struct Column {
    pub origin: Origin,
    /// Whether its values are choices with no order.
    pub categorical: bool,
    /// The least value of each code, and then ∞.
    edges: [f64; CODES],
    places: [f32; CODES],
    /// About the share of the pool that has each code.
    pub shares: Vec<f32>,
}

impl Column {
    /// `None` if all values are the same.
    fn new(origin: Origin, values: &dyn Values, categorical: bool) -> Option<Self> {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut sample: Vec<f64> = match values.count() {
            ..=SAMPLE => from(values, 0).collect(),
            arms => (0..SAMPLE)
                .map(|_| present(values.at(rng.usize(..arms))))
                .collect(),
        };
        sample.sort_unstable_by(f64::total_cmp);
        let mut distinct = sample.clone();
        distinct.dedup();
        if distinct.len() <= FEW && values.count() > SAMPLE {
            add_rare(values, &mut distinct);
        }
        if distinct.len() == 1 {
            return None;
        } else if distinct.len() > CODES {
            distinct = (0..CODES)
                .map(|at| distinct[at * distinct.len() / CODES])
                .collect();
        }
        let edges = std::array::from_fn(|at| distinct.get(at).copied().unwrap_or(f64::INFINITY));
        let below = |code: usize| {
            let edge = distinct.get(code).copied().unwrap_or(f64::INFINITY);
            sample.partition_point(|&value| value < edge) as f32 / sample.len() as f32
        };
        // The rank among distinct values keeps a rare one apart from its common neighbour.
        let places = std::array::from_fn(|code| {
            let among_arms = below(code).midpoint(below(code + 1));
            let among_values = (code as f32 + 0.5) / distinct.len() as f32;
            match categorical {
                true => 10.0 * (code + 1) as f32,
                false => place_of_rank(among_arms.midpoint(among_values)),
            }
        });
        Some(Self {
            origin,
            categorical,
            edges,
            places,
            shares: (0..distinct.len())
                .map(|code| below(code + 1) - below(code))
                .collect(),
        })
    }

    /// Whether some arms lack a value. They have the first code.
    pub fn has_missing(&self) -> bool {
        self.edges[0] == MISSING
    }

    fn encode<'a>(
        &self,
        values: &dyn Values,
        first: usize,
        cells: impl Iterator<Item = &'a mut u8>,
    ) {
        let (mut codes, mut read) = ([0; ABREAST], [0.0; ABREAST]);
        values.read(first, &mut read[..ABREAST.min(values.count() - first)]);
        // One search is a chain of loads, so several go side by side.
        for step in STEPS {
            for (code, &value) in codes.iter_mut().zip(&read) {
                *code |= step * u8::from(self.edges[(*code | step) as usize] <= present(value));
            }
        }
        cells.zip(codes).for_each(|(cell, code)| *cell = code);
    }

    /// Numbers lie about 0, with a spread of 1. Choices lie far apart.
    #[inline]
    fn place(&self, code: u8) -> f32 {
        self.places[code as usize]
    }

    /// The place of an earlier search's arm. A value that it lacks is a middling one.
    pub fn place_of(&self, curve: &Curve) -> f32 {
        let value = match self.origin {
            Origin::Capacity(at) => curve.capacity.get(at).copied(),
            Origin::Feature(at) => curve.features.get(at).copied().flatten(),
            Origin::Prior(_) => None,
        };
        let code = value.map(|value| (code_of(&self.edges, value), value));
        code.filter(|&(code, value)| !self.categorical || self.edges[code as usize] == value)
            .map_or(0.0, |(code, _)| self.place(code))
    }
}

pub(crate) fn place_of_rank(rank: f32) -> f32 {
    (rank - 0.5) / RANK_SPREAD
}

#[inline]
pub(crate) fn present(value: f64) -> f64 {
    // `max` passes over NaN.
    value.max(MISSING)
}

fn from(values: &dyn Values, first: usize) -> impl Iterator<Item = f64> + Clone {
    (first..values.count()).map(|row| present(values.at(row)))
}

/// Adds the values that a sample has missed to these `distinct` ones, as far as there are codes.
fn add_rare(values: &dyn Values, distinct: &mut Vec<f64>) {
    let mut read = [0.0; 1024];
    for first in (0..values.count()).step_by(read.len()) {
        let read = &mut read[..(values.count() - first).min(1024)];
        values.read(first, read);
        for value in read.iter().copied().map(present) {
            let at = distinct.partition_point(|&known| known < value);
            if distinct.get(at) != Some(&value) && distinct.len() < CODES {
                distinct.insert(at, value);
            }
        }
    }
}

/// The last edge at or below `value`, or the first.
fn code_of(edges: &[f64; CODES], value: f64) -> u8 {
    edges[1..].partition_point(|&edge| edge <= value) as u8
}

/// Capacity, the features, the prior and the hints, each with whether it holds choices.
fn sources(setup: &Setup) -> impl Iterator<Item = (Origin, &dyn Values, bool)> {
    let capacity = (setup.capacity_columns().iter().enumerate())
        .map(|(at, values)| (Origin::Capacity(at), values as &dyn Values, false));
    let features = (setup.features.iter().enumerate())
        .map(|(at, given)| (Origin::Feature(at), &*given.values, given.categorical));
    let priors = (setup.prior.iter().chain(&setup.hints).enumerate())
        .map(|(at, values)| (Origin::Prior(at), values as &dyn Values, false));
    capacity.chain(features).chain(priors)
}

/// Those that are not the same for every arm.
#[derive(Debug, Clone)]
pub(crate) struct Columns {
    pub all: Vec<Column>,
    /// A row for each arm, so that a forecast waits for memory once.
    codes: Vec<u8>,
}

impl Columns {
    pub fn new(setup: &Setup) -> Self {
        let read =
            |(origin, values, choices)| Some((Column::new(origin, values, choices)?, values));
        let (all, values): (Vec<Column>, Vec<&dyn Values>) =
            sources(setup).filter_map(read).unzip();
        let mut codes = vec![0; all.len() * setup.capacity.len()];
        let mut groups: Vec<&mut [u8]> = codes.chunks_mut(ABREAST * all.len().max(1)).collect();
        in_parts_of(LEAST_PART, &mut groups, |first, groups| {
            for (group, rows) in (first..).zip(groups) {
                for (at, (column, values)) in all.iter().zip(&values).enumerate() {
                    let cells = rows[at..].iter_mut().step_by(all.len());
                    column.encode(*values, group * ABREAST, cells);
                }
            }
        });
        Self { all, codes }
    }

    /// The same, with codes for the arms that `setup` has gained. `None` if the old codes cannot tell
    /// those apart: they bring a new value to a column of few, or to one that was constant.
    pub fn extended(&self, setup: &Setup) -> Option<Self> {
        let (width, mut grown) = (self.all.len(), self.clone());
        let before = self.codes.len().checked_div(width)?;
        grown.codes.resize(width * setup.capacity.len(), 0);
        for (origin, values, _) in sources(setup) {
            let new = from(values, before);
            let Some(at) = self.all.iter().position(|column| column.origin == origin) else {
                new.clone()
                    .all(|v| v == present(values.at(0)))
                    .then_some(())?;
                continue;
            };
            let Column {
                categorical, edges, ..
            } = &self.all[at];
            // With every code in use, each stands for a range of values.
            let ranges = !categorical && edges[CODES - 1].is_finite();
            for (row, value) in grown.codes[before * width..].chunks_mut(width).zip(new) {
                row[at] = code_of(edges, value);
                (ranges || edges[row[at] as usize] == value).then_some(())?;
            }
        }
        Some(grown)
    }

    #[inline]
    pub fn place(&self, column: usize, arm: u32) -> f32 {
        self.all[column].place(self.code(column, arm))
    }

    /// The rank of a number, from 0 to 1, or else the place of a choice.
    pub fn coordinate(&self, column: usize, arm: u32) -> f64 {
        match self.all[column].categorical {
            true => self.code(column, arm).into(),
            false => (0.5 + RANK_SPREAD * self.place(column, arm)).into(),
        }
    }

    #[inline]
    pub fn code(&self, column: usize, arm: u32) -> u8 {
        self.codes[arm as usize * self.all.len() + column]
    }

    #[inline]
    pub fn prefetch(&self, arm: u32) {
        self.codes
            .get(arm as usize * self.all.len())
            .inspect(|code| prefetch(*code));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn places(values: &[f64]) -> Vec<f32> {
        let mut setup = Setup::new(vec![1.0; values.len()], vec![1.0], 0.1);
        setup.prior = Some(values.into());
        let columns = Columns::new(&setup);
        (0..values.len() as u32)
            .map(|arm| columns.place(0, arm))
            .collect()
    }

    #[test]
    fn only_order_counts_and_missing_is_lowest() {
        let plain = places(&[2.0, 4.0, 1.0, 3.0]);
        assert_eq!(places(&[1e-5, 1e9, f64::NAN, 0.1]), plain);
        assert!(plain[2] < plain[0] && plain[0] < plain[3] && plain[3] < plain[1]);
    }

    #[test]
    fn one_odd_arm_in_a_large_pool_stands_apart() {
        let mut values = vec![1.0; 100 * SAMPLE];
        assert!(Column::new(Origin::Prior(0), &Arc::from(&values[..]), false).is_none());
        values[77] = 0.0;
        let places = places(&values);
        assert!(places[0] - places[77] > 1.5);
    }
}
