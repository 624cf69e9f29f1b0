//! The curves that a forecast is fitted on.

use std::ops::Range;

#[derive(Debug, Clone)]
struct Entry {
    /// A failed arm has no scores, and says only that arms with its columns end badly.
    scores: Range<usize>,
    /// Uniform on 0..1. A level with too many curves takes those that drew lowest.
    drew: f32,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Curves {
    /// For each column of the pool, whether it holds choices.
    pub categorical: Vec<bool>,
    /// For each level, the share of the arms beyond it that it is fitted on.
    pub shares: Vec<f32>,
    entries: Vec<Entry>,
    /// By rising level: the level, and how far the score is ahead of the one to beat.
    scores: Vec<(u8, f64)>,
    /// A row for each curve.
    places: Vec<f32>,
}

impl Curves {
    pub fn new(categorical: Vec<bool>, shares: Vec<f32>) -> Self {
        Self {
            categorical,
            shares,
            ..Self::default()
        }
    }

    /// `scores` has the highest level first. Of several at one level, the first counts.
    pub fn push(
        &mut self,
        drew: f32,
        scores: impl Iterator<Item = (u8, f64)>,
        places: impl Iterator<Item = f32>,
    ) {
        let start = self.scores.len();
        for score in scores {
            if self.scores[start..]
                .last()
                .is_none_or(|above| above.0 != score.0)
            {
                self.scores.push(score);
            }
        }
        self.scores[start..].reverse();
        self.entries.push(Entry {
            drew,
            scores: start..self.scores.len(),
        });
        self.places.extend(places);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn scores(&self, at: usize) -> &[(u8, f64)] {
        &self.scores[self.entries[at].scores.clone()]
    }

    pub(super) fn place(&self, at: usize, column: usize) -> f32 {
        self.places[at * self.categorical.len() + column]
    }

    pub(super) fn drawn_for(&self, at: usize, level: u8) -> bool {
        self.entries[at].drew < self.shares[level as usize]
    }
}
