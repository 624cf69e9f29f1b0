//! Forecasts are made in tiles: arms of one level, each in a lane of the vectors.

use pulp::{Simd, WithSimd};

use super::curve::{Point, Scores};
use super::head::{Head, INPUTS, MOST_ODDS, Prediction};
use super::levels::Levels;
use super::statistics::{self, Goal};
use super::warp::{Warp, warped};
use super::{Forecaster, regression};
use crate::base::transcendental::exp;
use crate::base::vectors::{Aligned, LANES, Lanes, widest};

/// One arm below the top. Its scores and its goal are in the warp's units, and not yet warped.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Query {
    /// The caller's own number for it.
    pub id: u32,
    pub(super) level: u8,
    pub(super) scores: Scores,
    pub(super) goal: Goal,
}

/// The answers to some queries of one level.
pub(crate) struct Tile<'a> {
    pub level: u8,
    queries: &'a [Query],
    inputs: Aligned<[Lanes; INPUTS]>,
    said: Prediction<Lanes>,
}

impl Tile<'_> {
    /// Each with the id of its query.
    #[inline]
    pub fn predictions(&self) -> impl Iterator<Item = (u32, Prediction)> {
        let lanes = self.queries.iter().zip(0..LANES);
        lanes.map(|(query, lane)| (query.id, self.said.lane(lane)))
    }

    /// What the head read, one arm after another.
    pub fn inputs(&self) -> impl Iterator<Item = f32> {
        (0..self.queries.len()).flat_map(|lane| self.inputs.0.iter().map(move |input| input[lane]))
    }
}

impl Query {
    /// `scores` are by falling level, and ahead of the one to beat.
    #[inline(always)]
    pub fn new(
        id: u32,
        scores: impl Iterator<Item = (u8, f64)>,
        goal: Goal,
        (warp, ladder): (Warp, &Levels),
    ) -> Self {
        let scores = scores.map(|(level, ahead)| (level, warp.units(ahead)));
        let (level, scores) = Scores::new(scores, ladder);
        Self {
            id,
            level,
            scores,
            goal,
        }
    }

    /// Whether its last step took a curve that had risen to below its start, by a fall of this size.
    #[inline(always)]
    pub fn collapsed(&self, fall: f32) -> bool {
        let own = &self.scores;
        own.score < own.first && own.first < own.previous && own.previous - own.score > fall
    }
}

impl Forecaster {
    /// Answers these queries, in no set order. `place` gives the place in a column of the pool of
    /// the arm with an id. An answer does not depend on what else is asked.
    #[inline]
    pub fn predict(
        &self,
        queries: impl Iterator<Item = Query>,
        place: impl Fn(usize, u32) -> f32,
        mut each: impl FnMut(&Tile),
    ) {
        let mut answer = |queries: &[Query]| {
            let mut points = Aligned(Point::<Lanes>::default());
            for (places, chosen) in points.0.columns.iter_mut().zip(&self.columns) {
                for (own, query) in places.iter_mut().zip(queries) {
                    *own = place(chosen.column, query.id);
                }
            }
            each(&widest().dispatch(Pass(self, queries, &mut points.0)));
        };
        let mut waiting = vec![Vec::new(); self.levels.len()];
        for query in queries {
            let own = &mut waiting[query.level as usize];
            own.reserve(LANES - own.len());
            own.push(query);
            if own.len() == LANES {
                answer(own);
                own.clear();
            }
        }
        let rest = waiting.iter().filter(|own| !own.is_empty());
        rest.for_each(|own| answer(own));
    }

    pub fn predict_one(&self, query: Query, place: impl Fn(usize) -> f32) -> Prediction {
        let mut said = Prediction::default();
        let place = |column, _| place(column);
        self.predict([query].into_iter(), place, |tile| said = tile.said.lane(0));
        said
    }
}

/// The points have their columns already.
struct Pass<'a, 'b>(&'b Forecaster, &'a [Query], &'b mut Point<Lanes>);

impl<'a> WithSimd for Pass<'a, '_> {
    type Output = Tile<'a>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Tile<'a> {
        let Self(forecaster, queries, points) = self;
        let level = queries[0].level;
        let own = &forecaster.levels[level as usize];
        let [mut bars, mut depths, mut guarded, mut from_leader] = [[0.0; LANES]; 4];
        for (query, lane) in queries.iter().zip(0..LANES) {
            points.scores.set(lane, query.scores);
            let goal = query.goal;
            (bars[lane], depths[lane], guarded[lane]) = (goal.bar, goal.depth, goal.guarded);
        }
        for values in points
            .scores
            .warpable()
            .into_iter()
            .chain([&mut bars, &mut depths])
        {
            for value in values {
                *value = warped(*value);
            }
        }
        let leader = forecaster.columns.iter().zip(forecaster.leader);
        for ((column, other), places) in leader.zip(&points.columns) {
            for (sum, own) in from_leader.iter_mut().zip(places) {
                *sum += column.weight * column.apart(*own, other);
            }
        }
        let estimates = regression::estimate(simd, own.regression.as_ref(), &own.reader, points);

        let mut inputs = Aligned([[0.0; LANES]; INPUTS]);
        let mut said = Prediction::<Lanes>::default();
        let mut by_skill = [0.0; LANES];
        for lane in (0..LANES).filter(|_| level == 0) {
            by_skill[lane] = forecaster.skill.log_factor(estimates.mean[lane]);
            said.unexcluded[lane] = exp(by_skill[lane]);
        }
        for lane in (0..LANES).filter(|_| level > 0) {
            said.unexcluded[lane] = own.peers.reciprocal_rank(points.scores.score[lane]).powi(2);
        }
        // A second pass, against bars of 0, is needed only where some lie below that.
        for raised in [true, false] {
            if raised && bars.iter().all(|&bar| bar >= 0.0) {
                continue;
            }
            for lane in 0..LANES {
                let goal = Goal {
                    bar: bars[lane].max(if raised { 0.0 } else { f32::MIN }),
                    depth: depths[lane],
                    guarded: guarded[lane],
                };
                let (scores, estimate) = (points.scores.lane(lane), estimates.lane(lane));
                let read = statistics::inputs(
                    &scores,
                    &estimate,
                    &own.peers,
                    (from_leader[lane], by_skill[lane]),
                    goal,
                );
                for (input, value) in inputs.0.iter_mut().zip(read) {
                    input[lane] = value;
                }
            }
            let outputs = Head::new(&forecaster.weights).outputs(simd, &own.biases, &inputs.0);
            let [odds, logit, low, median, high, ..] = &outputs;
            for lane in 0..LANES {
                // `min` turns odds that cannot be worked out into the highest.
                said.odds[lane] = exp(odds[lane]).min(MOST_ODDS);
                if raised || bars[lane] >= 0.0 {
                    said.raised_odds[lane] = said.odds[lane];
                }
                said.chance[lane] = (1.0 / (1.0 + exp(-logit[lane]))).min(1.0);
                said.quantiles[0][lane] = low[lane].min(median[lane]);
                said.quantiles[2][lane] = high[lane].max(median[lane]);
            }
            said.quantiles[1] = *median;
        }
        Tile {
            level,
            queries,
            inputs,
            said,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ladder::Ladder;
    use crate::config::setup::Setup;
    use crate::forecast::{Census, Curves};

    /// A fit on 300 curves, and 40 queries at two levels.
    fn fitted() -> (Forecaster, Vec<Query>) {
        let setup = Setup::new(vec![1.0; 300], vec![1.0, 3.0, 9.0], 0.01);
        let ladder = Levels::new(&Ladder::new(&setup));
        let mut rng = fastrand::Rng::with_seed(1);
        let mut curves = Curves::new(vec![false], vec![1.0; 3]);
        for _ in 0..300 {
            let (end, lag) = (-rng.f64(), rng.f64());
            let scores = (1..=3)
                .rev()
                .map(|level| (level, end - lag / f64::from(level)));
            curves.push(0.0, scores, [lag as f32].into_iter());
        }
        let census = Census {
            epsilon: 0.01,
            at_level: vec![0, 0, 0, 300],
            ..Census::default()
        };
        let fit = Forecaster::fit(&curves, &ladder, &census, &setup.tuning);
        let query = |id: u32| {
            let goal = Goal {
                bar: rng.f32() - 0.1,
                ..Goal::default()
            };
            let scores = [(2, -rng.f64()), (1, -1.0)]
                .into_iter()
                .skip(id as usize % 2);
            Query::new(id, scores, goal, (fit.warp, &ladder))
        };
        let queries = (0..40).map(query).collect();
        (fit, queries)
    }

    #[test]
    fn an_arm_is_forecast_alike_alone_and_among_others() {
        let (fit, queries) = fitted();
        let answers = |size: usize| {
            let (mut all, place) = (Vec::new(), |_, id| id as f32 / 40.0);
            for some in queries.chunks(size) {
                fit.predict(some.iter().copied(), place, |tile| {
                    all.extend(tile.predictions())
                });
            }
            all.sort_by_key(|answer| answer.0);
            assert_eq!(all.len(), queries.len());
            format!("{all:?}")
        };
        assert_eq!(answers(1), answers(40));
    }

    #[test]
    fn vector_instructions_change_no_bit() {
        let (fit, mut queries) = fitted();
        queries.retain(|query| query.level == 2);
        let (some, points) = (&queries[..LANES], Point::default);
        let plain = Pass(&fit, some, &mut points()).with_simd(pulp::Scalar::new());
        let wide = widest().dispatch(Pass(&fit, some, &mut points()));
        assert_eq!(format!("{:?}", plain.said), format!("{:?}", wide.said));
    }
}
