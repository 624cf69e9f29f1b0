//! A prior ranking. It orders the first jobs. Under a budget, the search also works through it in
//! stages: it certifies the first 32 arms, then the first 64, and so on while the money lasts.

use std::sync::Arc;

use crate::config::setup::{Question, Setup};
use crate::goal::Leader;

/// The prior's best arms that are settled first: about the fewest that a forecast can be fitted on.
pub(crate) const FIRST_STAGE: usize = 32;

#[derive(Debug, Clone, Default)]
pub(crate) struct Shortlist {
    /// The arms by falling prior. Empty without one.
    pub order: Arc<[u32]>,
    /// How many of them are in the race. `None`: all.
    pub stage: Option<usize>,
    /// The last stage that was certified, and its leader then.
    pub certified: Option<(usize, Leader)>,
}

/// How many stages there may be. Each has a best arm of its own for U to pay for.
pub(crate) fn stages(setup: &Setup) -> usize {
    match setup.prior.is_some() && setup.question == Question::Top(1) && setup.within_top.is_none()
    {
        true => {
            setup
                .capacity
                .len()
                .div_ceil(FIRST_STAGE)
                .next_power_of_two()
                .ilog2() as usize
                + 1
        }
        false => 1,
    }
}

impl Shortlist {
    /// A pool that has `grown` has no stages: which arms they hold would depend on the scores.
    pub fn new(setup: &Setup, grown: bool) -> Self {
        let Some(prior) = &setup.prior else {
            return Self::default();
        };
        let mut order: Vec<u32> = (0..prior.len() as u32).collect();
        order.sort_by(|&a, &b| prior[b as usize].total_cmp(&prior[a as usize]));
        let staged = setup.budget.is_some() && stages(setup) > 1 && !grown;
        Self {
            order: order.into(),
            stage: staged.then_some(FIRST_STAGE),
            certified: None,
        }
    }

    /// The arms of this stage, if it is not the last.
    pub fn arms(&self) -> Option<&[u32]> {
        Some(&self.order[..self.stage?])
    }

    pub fn widen(&mut self) {
        self.stage = (self.stage.map(|arms| 2 * arms)).filter(|&arms| arms < self.order.len());
    }
}
