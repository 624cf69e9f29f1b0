//! Arms of a kind that has hardly been tried: a choice, a value of a column that has few, having a
//! setting at all, or a batch that was added. Nothing is known of such a kind, so it is as likely to hold
//! the best arm as any of the kinds beside it, and its arms share those odds.

use std::ops::Range;

use crate::store::features::{CODES, Columns};

/// With more values than these, a column's skill speaks for those that were not tried.
const MOST_CHOICES: usize = 32;
const MOST_NUMBERS: usize = 8;
/// Among this few kinds, one stays in doubt until this many of its arms have run. Its odds fall with
/// their number, to this power.
const FEW_KINDS: usize = 4;
const ENOUGH_TRIED: (usize, i32) = (3, 2);
/// A batch needs more, as it may bring settings whose effect only its own arms can show.
const ENOUGH_OF_A_BATCH: (usize, i32) = (12, 1);

#[derive(Debug, Clone, Default)]
pub(super) struct Novelty {
    /// The columns that have such a kind, with the odds of an arm for each code.
    columns: Vec<(usize, [f32; CODES])>,
    batches: Vec<(Range<u32>, f32)>,
}

/// The odds of each arm of each kind, from how many arms it has and how many of those were tried.
fn shares(kinds: &[(f32, usize)], (enough, power): (usize, i32)) -> Vec<f32> {
    let known = kinds.iter().filter(|kind| kind.1 > 0).count().max(1) as f32;
    let enough = if kinds.len() <= FEW_KINDS { enough } else { 1 };
    let share = |&(arms, tried): &(f32, usize)| match tried < enough {
        true => 1.0 / (known * ((1 + tried) as f32).powi(power) * arms.max(1.0)),
        false => 0.0,
    };
    kinds.iter().map(share).collect()
}

impl Novelty {
    /// `tried` are the arms that the forecast is fitted on, and `batches` cover the pool.
    pub fn new(columns: &Columns, batches: &[Range<u32>], tried: &[u32]) -> Self {
        let size = batches.last().map_or(0, |last| last.end) as f32;
        let of_column = |at: usize| {
            let column = &columns.all[at];
            let most = if column.categorical {
                MOST_CHOICES
            } else {
                MOST_NUMBERS
            };
            let few = column.shares.len() <= most;
            (few || column.has_missing()).then_some(())?;
            let kind = |code: usize| if few { code } else { code.min(1) };
            let mut kinds = vec![(0.0, 0); kind(column.shares.len() - 1) + 1];
            for (code, share) in column.shares.iter().enumerate() {
                kinds[kind(code)].0 += share * size;
            }
            for &arm in tried {
                kinds[kind(columns.code(at, arm).into())].1 += 1;
            }
            let odds = shares(&kinds, ENOUGH_TRIED);
            let of_code = |code| odds.get(kind(code)).copied().unwrap_or(0.0);
            (odds.iter().any(|&own| own > 0.0)).then(|| (at, std::array::from_fn(of_code)))
        };
        let mut kinds: Vec<_> = batches.iter().map(|own| (own.len() as f32, 0)).collect();
        for arm in tried {
            kinds[batches.partition_point(|batch| batch.end <= *arm)].1 += 1;
        }
        let added = batches
            .iter()
            .cloned()
            .zip(shares(&kinds, ENOUGH_OF_A_BATCH))
            .skip(1);
        Self {
            columns: (0..columns.all.len()).filter_map(of_column).collect(),
            batches: added.filter(|batch| batch.1 > 0.0).collect(),
        }
    }

    /// The least odds of an untried arm.
    #[inline]
    pub fn odds(&self, columns: &Columns, arm: u32) -> f32 {
        let at = self.batches.partition_point(|batch| batch.0.end <= arm);
        let batch = self.batches.get(at).filter(|own| own.0.contains(&arm));
        let by_columns = self.columns.iter();
        by_columns.fold(batch.map_or(0.0, |own| own.1), |most, (at, odds)| {
            most.max(odds[usize::from(columns.code(*at, arm))])
        })
    }
}
