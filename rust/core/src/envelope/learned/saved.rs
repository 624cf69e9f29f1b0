//! A fit as it is shown, and handed to the next search.

use super::Learned;
use super::cases::{Cases, Subject};
use super::pool::{Judge, Target};
use crate::envelope::fitted::SHOWN_RANKS;
use crate::envelope::{Evidence, Fitted, Reach};
use crate::store::features::{Origin, place_of_rank};

pub(super) fn fitted(
    learned: &Learned,
    judge: &Judge,
    cases: &Cases,
    evidence: &Evidence,
) -> Fitted {
    let model = &judge.model;
    let origins = || {
        model
            .columns
            .iter()
            .map(|chosen| learned.columns[chosen.column].origin)
    };
    let mut reach = Vec::new();
    for (level, &rung) in (1..).zip(&learned.levels.stops) {
        let Some(Some(mut point)) = model.middling.get(level as usize).copied() else {
            continue;
        };
        for rank in SHOWN_RANKS {
            for (place, origin) in point.columns.iter_mut().zip(origins()) {
                if matches!(origin, Origin::Capacity(_)) {
                    *place = place_of_rank(rank as f32);
                }
            }
            let prospect = judge.prospect(
                level,
                &point,
                Target {
                    centre: 0.0,
                    bar: 0.0,
                },
            );
            reach.extend(judge.reach(level, &prospect).map(|height| {
                let rise = model.warp.ahead(height) - model.warp.ahead(point.height);
                Reach { rung, rank, rise }
            }));
        }
    }

    let weight = |at| {
        let read = origins()
            .zip(&model.columns)
            .find(|(origin, _)| *origin == Origin::Capacity(at));
        read.map_or(1e-9, |(_, chosen)| f64::from(chosen.weight))
    };
    let weights: Vec<f64> = (0..evidence.setup.capacity_columns().len())
        .map(weight)
        .collect();
    let total: f64 = weights.iter().sum();

    let climbed = cases.all.iter().filter(|case| cases.scores(case).len() > 1);
    let curves = climbed.map(|case| match case.subject {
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
