//! The curves that a fit is made from: a sample of this search's, and those of an earlier one.

use std::ops::Range;

use super::ladder::Levels;
use crate::base::draw::draw;
use crate::config::curve::Curve;
use crate::envelope::Evidence;
use crate::store::features::Column;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Arm(u32),
    Earlier(usize),
}

#[derive(Debug, Clone)]
pub(super) struct Case {
    pub subject: Subject,
    /// A failed arm has no scores, and says only that arms with its columns end badly.
    scores: Range<usize>,
    /// Uniform on 0..1. A level with too many cases takes those that drew lowest.
    pub drew: f32,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Cases {
    pub all: Vec<Case>,
    /// By rising level: the level, and how far the score is ahead of the one to beat.
    scores: Vec<(u8, f64)>,
    /// For each level, the share of the arms beyond it that it is fitted on.
    pub shares: Vec<f32>,
}

impl Cases {
    /// Of this search's arms it looks at the `candidates`. `centre` gives the score that an arm has to beat, and `best` is that of earlier curves.
    pub fn gather(
        candidates: &[u32],
        evidence: &Evidence,
        levels: &Levels,
        earlier: &[Curve],
        centre: impl Fn(u32) -> f64,
        best: f64,
    ) -> Self {
        let (arms, setup) = (evidence.arms, evidence.setup);
        let most = setup.tuning.forecast.samples as f32;
        let mut beyond = vec![0; levels.top() as usize];
        for (rung, &count) in (0..).zip(arms.at_rung()) {
            beyond[..levels.of(Some(rung)) as usize]
                .iter_mut()
                .for_each(|sum| *sum += count);
        }
        let mut cases = Self {
            shares: beyond.iter().map(|&count| most / count as f32).collect(),
            ..Self::default()
        };
        for &arm in candidates {
            let record = &arms[arm];
            let level = match record.failed() {
                true => u8::from(!record.excluded()),
                false => levels.of(record.rung()),
            };
            let drew = draw(setup.seed, arm);
            if level == 0
                || drew >= cases.shares[level as usize - 1]
                    && !evidence.violations.contains_key(&arm)
            {
                continue;
            }
            let tallies = arms.tallies(arm, evidence.log).filter(|_| !record.failed());
            let centre = centre(arm);
            let scores = tallies.map(|tally| (levels.of(Some(tally.rung)), tally.mean - centre));
            let drew = if evidence.violations.contains_key(&arm) {
                0.0
            } else {
                drew
            };
            cases.push(Subject::Arm(arm), drew, scores);
        }
        for (at, curve) in earlier.iter().enumerate() {
            let scores = curve
                .stops
                .iter()
                .rev()
                .map(|s| (levels.of(Some(s.rung)), s.score - best));
            // They fill the room that this search's own leave.
            let room = |level: u8| beyond[level as usize - 1] < most as usize;
            if scores.clone().next().is_some_and(|(level, _)| room(level)) || curve.beat_bound {
                cases.push(
                    Subject::Earlier(at),
                    if curve.beat_bound { 0.0 } else { 1.0 },
                    scores,
                );
            }
        }
        cases
    }

    /// `scores` has the highest rung first.
    fn push(&mut self, subject: Subject, drew: f32, scores: impl Iterator<Item = (u8, f64)>) {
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
        self.all.push(Case {
            subject,
            drew,
            scores: start..self.scores.len(),
        });
    }

    pub fn scores(&self, case: &Case) -> &[(u8, f64)] {
        &self.scores[case.scores.clone()]
    }
}

impl Subject {
    #[inline]
    pub fn place(self, column: &Column, earlier: &[Curve]) -> f32 {
        match self {
            Self::Arm(arm) => column.place(column.code(arm)),
            Self::Earlier(at) => column.place_of(&earlier[at]),
        }
    }
}
