//! The risk as it stands, by a forecast. It informs the user, and no decision.

use super::state::State;

/// Odds up to these are stated as the stop rule counts them. Beyond, they are this many times too high on
/// real tables: they hold the caution, and the floors take columns for useless until they have shown skill.
const NEAR_THE_STOP: f64 = 0.15;
const OVERSTATED: f64 = 5.0;

impl State {
    /// The estimated chance that the answer is not what was asked for. 1 without a forecast or a leader.
    pub fn risk(&self) -> f64 {
        let odds = self.forecast().estimate;
        if odds == f64::INFINITY || self.leader().is_none() {
            return 1.0;
        }
        let finished = self.arms().finished().iter().copied();
        let rivals = finished.filter(|&arm| !self.arms()[arm].failed() && !self.leads(arm));
        let rival = rivals
            .map(|arm| self.risk_of_rival(arm))
            .fold(0.0, f64::max);
        let sampled =
            f64::from(self.arms().left_out > 0 || self.setup().sampled) * self.ledger().sample;
        let outside = f64::from(self.shortlist().stage.is_some());
        let near = odds.min(NEAR_THE_STOP.max(self.allowed_odds()));
        let unfinished = 1.0 - 1.0 / (1.0 + near + (odds - near) / OVERSTATED);
        (unfinished + rival + sampled + outside).min(1.0)
    }

    /// About the level at which the bounds on noise would part a finished arm from its guard. A radius
    /// grows like the root of the logarithm of one over its level.
    fn risk_of_rival(&self, arm: u32) -> f64 {
        let ledger = self.ledger();
        let (own, parked) = (&self.arms()[arm], self.parks(arm));
        let Some(guard) = self.guard(arm).filter(|_| self.metrics().eligible(arm)) else {
            return f64::from(!parked);
        };
        let lead = self.arms()[guard.arm].score - own.score;
        let (room, radii) = (lead + self.setup().epsilon, lead + own.upper - guard.lower);
        let level = ledger.upper + ledger.lower + ledger.paired;
        match self.setup().noisy() && room > 0.0 && radii > 0.0 {
            true => level
                .powf((room / radii).powi(2))
                .min(if parked { level } else { 0.5 }),
            false => f64::from(!parked),
        }
    }
}
