//! A fit as it is shown, and handed to the next search.

use super::Learned;
use super::cases::{Cases, Subject};
use super::risk_model::RiskModel;
use crate::envelope::fitted::SHOWN_RANKS;
use crate::envelope::{Evidence, Fitted, Reach};
use crate::forecast::{Goal, Query};
use crate::store::features::{Origin, place_of_rank};

pub(super) fn fitted(
    learned: &Learned,
    model: &RiskModel,
    cases: &Cases,
    evidence: &Evidence,
) -> Fitted {
    let (forecaster, warp) = (&model.forecaster, model.forecaster.warp);
    let origin = |column: usize| learned.columns.all[column].origin;
    let mut reach = Vec::new();
    for (level, &rung) in (1..).zip(&learned.levels.stops) {
        for rank in SHOWN_RANKS {
            let place = |column| match origin(column) {
                Origin::Capacity(_) => place_of_rank(rank as f32),
                _ => 0.0,
            };
            reach.extend(forecaster.median(level).map(|median| {
                let goal = Goal {
                    guarded: 1.0,
                    ..Goal::default()
                };
                let scores = [(level, warp.invert(median))].into_iter();
                let query = Query::new(0, scores, goal, (warp, &learned.levels));
                let [.., high] = forecaster.predict_one(query, place).quantiles;
                Reach {
                    rung,
                    rank,
                    rise: warp.invert(high) - warp.invert(median),
                }
            }));
        }
    }

    let weight = |at| {
        let read = (forecaster.columns.iter()).find(|c| origin(c.column) == Origin::Capacity(at));
        read.map_or(1e-9, |chosen| f64::from(chosen.weight))
    };
    let weights: Vec<f64> = (0..evidence.setup.capacity_columns().len())
        .map(weight)
        .collect();
    let total: f64 = weights.iter().sum();

    let climbed =
        (cases.subjects.iter().enumerate()).filter(|(at, _)| cases.curves.scores(*at).len() > 1);
    let curves = climbed.map(|(_, subject)| match *subject {
        Subject::Arm(arm) => evidence.curve(arm),
        Subject::Earlier(at) => learned.earlier[at].clone(),
    });
    Fitted {
        curves: curves.collect(),
        reach,
        weights: weights.iter().map(|weight| weight / total).collect(),
        alpha: None,
    }
}
