//! The curves that a fit is made from: a sample of this search's, and those of an earlier one.

use super::Learned;
use super::risk_model::fetch;
use crate::base::draw::draw;
use crate::config::curve::Curve;
use crate::envelope::Evidence;
use crate::forecast::{Census, Curves};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Arm(u32),
    Earlier(usize),
}

pub(super) struct Cases {
    pub curves: Curves,
    /// Whose each curve is.
    pub subjects: Vec<Subject>,
    pub census: Census,
}

impl Learned {
    /// `centre` gives the score that an arm has to beat, and `best` is that of `earlier` curves.
    pub(super) fn gather(
        &self,
        evidence: &Evidence,
        earlier: &[Curve],
        centre: impl Fn(u32) -> f64,
        best: f64,
    ) -> Cases {
        let (arms, setup, levels) = (evidence.arms, evidence.setup, &self.levels);
        let (census, most) = (self.census(evidence), setup.tuning.guided.samples);
        let beyond = |level: usize| census.at_level[level + 1..].iter().sum::<usize>();
        let shares = (0..levels.top().into()).map(|level| most as f32 / beyond(level) as f32);
        let categorical = self.columns.all.iter().map(|column| column.categorical);
        let mut curves = Curves::new(categorical.collect(), shares.collect());
        let mut subjects = Vec::new();

        // These say most of where the best arms lie, so every level is fitted on them.
        let members = evidence.standings.members().iter().map(|member| member.arm);
        let mut sure: Vec<u32> = members.chain(evidence.violations.keys().copied()).collect();
        sure.sort_unstable();
        let mut candidates = [&self.candidates[..], &sure].concat();
        candidates.sort_unstable();
        candidates.dedup();
        for (at, &arm) in candidates.iter().enumerate() {
            fetch(&candidates, at, &self.columns, evidence);
            let record = &arms[arm];
            let failed = record.failed() && !record.excluded();
            let level = if failed { 1 } else { levels.of(record.rung()) };
            let drew = sure
                .binary_search(&arm)
                .map_or_else(|_| draw(setup.seed, arm), |_| 0.0);
            if level > 0 && drew < curves.shares[level as usize - 1] {
                let (tallies, centre) = (arms.tallies(arm, evidence.log), centre(arm));
                let scores = tallies.map(|t| (levels.of(Some(t.rung)), t.mean - centre));
                let places = (0..self.columns.all.len()).map(|at| self.columns.place(at, arm));
                curves.push(drew, scores.filter(|_| !failed), places);
                subjects.push(Subject::Arm(arm));
            }
        }
        for (at, curve) in earlier.iter().enumerate() {
            let scores = curve
                .stops
                .iter()
                .rev()
                .map(|s| (levels.of(Some(s.rung)), s.score - best));
            // They fill the room that this search's own leave.
            let room = |(level, _): (u8, f64)| beyond(level as usize - 1) < most;
            if scores.clone().next().is_some_and(room) || curve.beat_bound {
                let places = self.columns.all.iter().map(|column| column.place_of(curve));
                curves.push(f32::from(!curve.beat_bound), scores, places);
                subjects.push(Subject::Earlier(at));
            }
        }
        Cases {
            curves,
            subjects,
            census,
        }
    }

    fn census(&self, evidence: &Evidence) -> Census {
        let (arms, members) = (evidence.arms, evidence.standings.members());
        let mut at_level = vec![0; self.levels.top() as usize + 1];
        for (rung, count) in (0..).zip(arms.at_rung()) {
            at_level[self.levels.of(Some(rung)) as usize] += count;
        }
        let settled = at_level.iter().sum::<usize>() + arms.failed + arms.excluded;
        at_level[0] = evidence.field().len().saturating_sub(settled);
        let newest = arms.finished().iter().rev();
        Census {
            epsilon: evidence.terms.epsilon,
            since_best: newest
                .take_while(|&&arm| !evidence.standings.holds(arm))
                .count(),
            members: members.len(),
            columns: self.columns.all.len(),
            large: evidence.large(),
            at_level,
        }
    }
}
