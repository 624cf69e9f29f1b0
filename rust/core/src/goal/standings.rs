//! A goal's members, kept up to date as keys come in. The key is L for a certificate, and a guess
//! for the schedule.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Goal, Leader, Terms};
use crate::queue::Queue;

#[derive(Debug, Clone)]
pub(crate) struct Standings {
    pub goal: Option<Arc<dyn Goal>>,
    pub members: Vec<Leader>,
    /// The members' arms, rising.
    sorted: Vec<u32>,
    /// For the one best arm: every entry.
    queue: Queue,
    /// For other goals: the entries since the last election. Those that lose it are forgotten until
    /// they are entered again, as any set of members gives a true gap.
    entered: Vec<u32>,
}

impl Standings {
    pub fn new(goal: Option<Arc<dyn Goal>>) -> Self {
        Self {
            goal,
            members: Vec::new(),
            sorted: Vec::new(),
            queue: Queue::with_capacity(0),
            entered: Vec::new(),
        }
    }

    /// Whether the one best arm is wanted.
    #[inline]
    pub fn plain(&self) -> bool {
        self.goal.is_none()
    }

    pub fn clear(&mut self) {
        self.queue.clear();
    }

    pub fn enter(&mut self, key: f64, arm: u32) {
        match self.goal {
            _ if key == f64::NEG_INFINITY => {}
            None => self.queue.push(key, arm),
            Some(_) => self.entered.push(arm),
        }
    }

    /// `key` gives an arm's present key, or −∞ if it may not be a member. With `drifted`, keys may
    /// have moved without being entered again.
    pub fn elect(&mut self, key: impl Fn(u32) -> f64, drifted: bool, terms: Terms) {
        let keyed = |arm| Leader {
            arm,
            lower: key(arm),
        };
        let Some(goal) = &self.goal else {
            self.members.clear();
            while let Some((entered, arm)) = self.queue.peek(|_, _| true) {
                let now = keyed(arm);
                if now.lower == entered {
                    return self.members.push(now);
                }
                self.queue.pop();
                if drifted {
                    self.enter(now.lower, arm);
                }
            }
            return;
        };
        if self.entered.is_empty() && self.members.iter().all(|m| key(m.arm) == m.lower) {
            return;
        }
        let arms = self.entered.drain(..).chain(self.sorted.drain(..));
        let mut ranked: Vec<Leader> = arms
            .map(keyed)
            .filter(|next| next.lower > f64::NEG_INFINITY)
            .collect();
        ranked.sort_unstable_by(|a, b| b.lower.total_cmp(&a.lower).then(a.arm.cmp(&b.arm)));
        ranked.dedup();
        self.members = goal.choose(&ranked, terms);
        self.sorted
            .extend(self.members.iter().map(|member| member.arm));
        self.sorted.sort_unstable();
    }

    #[inline]
    pub fn holds(&self, arm: u32) -> bool {
        match self.goal {
            None => self.members.first().is_some_and(|leader| leader.arm == arm),
            Some(_) => self.sorted.binary_search(&arm).is_ok(),
        }
    }

    #[inline]
    pub fn guard(&self, arm: u32, terms: Terms) -> Option<Leader> {
        match &self.goal {
            Some(goal) if !self.holds(arm) => goal.guard(&self.members, arm, terms),
            _ => self.members.first().copied(),
        }
    }

    /// Whether every arm with a lower U is parked if this one is.
    #[inline]
    pub fn speaks_for_the_rest(&self, arm: u32) -> bool {
        (self.goal.as_ref()).is_none_or(|goal| goal.uniform() && !self.holds(arm))
    }

    /// The members to report, given every arm's U.
    pub fn answer(&self, uppers: impl Iterator<Item = (u32, f64)>, terms: Terms) -> Vec<u32> {
        let Some(goal) = &self.goal else {
            return self.members.iter().map(|leader| leader.arm).collect();
        };
        let places: HashMap<u32, usize> = self.members.iter().map(|m| m.arm).zip(0..).collect();
        let mut needs = vec![f64::NEG_INFINITY; places.len()];
        let weakest = self
            .members
            .iter()
            .map(|m| m.lower)
            .fold(f64::INFINITY, f64::min);
        for (arm, upper) in uppers.filter(|&(_, upper)| upper >= weakest) {
            let guard = || Some(self.guard(arm, terms)?.arm);
            if let Some(member) = self.holds(arm).then_some(arm).or_else(guard) {
                needs[places[&member]] = needs[places[&member]].max(upper);
            }
        }
        goal.answer(&self.members, needs, terms)
    }
}
