//! Each arm's point, for the surrogate: that of its space, or else the ranks of its columns.

use std::sync::Arc;

use crate::config::domain::{Axis, Domain};
use crate::config::setup::Setup;
use crate::store::features::Columns;

#[derive(Debug, Clone)]
enum Source {
    Space(Domain),
    Ranks(Arc<Columns>),
}

#[derive(Debug, Clone)]
pub(crate) struct ArmPoints {
    source: Source,
    /// For each axis, whether it holds choices.
    pub choices: Vec<bool>,
}

impl ArmPoints {
    pub fn new(setup: &Setup) -> Self {
        let source = (setup.domain.clone())
            .map_or_else(|| Source::Ranks(Columns::new(setup).into()), Source::Space);
        let choices = match &source {
            Source::Space(domain) => Axis::choices(&domain.axes),
            Source::Ranks(columns) => columns.all.iter().map(|own| own.categorical).collect(),
        };
        Self { source, choices }
    }

    pub fn of(&self, arm: u32) -> Vec<f64> {
        let width = self.choices.len();
        match &self.source {
            Source::Space(domain) => domain.points[arm as usize * width..][..width].to_vec(),
            Source::Ranks(columns) => (0..width).map(|at| columns.coordinate(at, arm)).collect(),
        }
    }
}
