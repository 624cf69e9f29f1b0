//! A space, as the surrogate reads it. A point has a coordinate for each axis: a number from 0 to 1, the
//! place of a choice, or NaN where the axis is inactive.

use std::sync::Arc;

use crate::base::error::{Result, ensure};

/// One setting.
#[derive(Debug, Clone, Default)]
pub struct Axis {
    /// How many options it has, if they have no order.
    pub choices: Option<usize>,
    /// The least and the greatest coordinate that a proposal may have.
    pub bounds: (f64, f64),
    /// For equal parts of 0..1, the coordinate of the value that they stand for. Negative, or empty, where
    /// the values lie closer than the parts.
    pub grid: Vec<f64>,
    /// An earlier axis, and those of its coordinates under which this one is active.
    pub condition: Option<(usize, Vec<f64>)>,
}

/// The space that a pool was drawn from.
#[derive(Debug, Clone)]
pub struct Domain {
    /// Its settings.
    pub axes: Arc<[Axis]>,
    /// Each arm's point, one after another.
    pub points: Arc<[f64]>,
    /// Whether a budget is to be spent though the search is sure of its claim.
    pub spends_budget: bool,
}

impl Axis {
    pub(crate) fn check(axes: &[Self]) -> Result<()> {
        for (at, axis) in axes.iter().enumerate() {
            ensure!(
                axis.bounds.0 <= axis.bounds.1
                    && (axis.bounds.1 - axis.bounds.0).is_finite()
                    && axis.condition.as_ref().is_none_or(|own| own.0 < at),
                "axis {at} needs sound bounds, and a condition on an earlier axis"
            );
        }
        Ok(())
    }

    pub(crate) fn choices(axes: &[Self]) -> Vec<bool> {
        axes.iter().map(|axis| axis.choices.is_some()).collect()
    }

    /// About the distance between its values, if they are few.
    pub(crate) fn spacing(&self) -> f64 {
        let first = self
            .grid
            .get(self.grid.len() / 2)
            .filter(|own| **own >= 0.0);
        let alike = first.map_or(0, |first| {
            self.grid.iter().filter(|own| *own == first).count()
        });
        alike as f64 / self.grid.len().max(1) as f64
    }

    /// Makes a member of any coordinates. Those that are NaN and should not be are drawn.
    pub(crate) fn settle(axes: &[Self], point: &mut [f64], rng: &mut fastrand::Rng) {
        for (at, axis) in axes.iter().enumerate() {
            let holds = |(parent, values): &(usize, Vec<f64>)| {
                values.iter().any(|own| (own - point[*parent]).abs() < 1e-9)
            };
            let (low, high) = axis.bounds;
            let value = match (point[at].is_nan(), axis.choices) {
                (false, _) => point[at],
                (true, Some(_)) => (low + rng.f64() * (high - low + 1.0)).floor(),
                (true, None) => low + rng.f64() * (high - low),
            };
            let (value, parts) = (value.clamp(low, high), axis.grid.len());
            let snapped = axis
                .grid
                .get(((value * parts as f64) as usize).min(parts.saturating_sub(1)));
            point[at] = match axis.condition.as_ref().is_none_or(holds) {
                true => snapped
                    .copied()
                    .filter(|own| (low..=high).contains(own))
                    .unwrap_or(value),
                false => f64::NAN,
            };
        }
    }
}
