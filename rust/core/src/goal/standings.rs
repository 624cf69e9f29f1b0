//! A goal's members, kept up to date as keys come in. The key is L for a certificate, and a guess
//! for the schedule.

use std::collections::BTreeMap;

use super::{Goal, Leader, Terms};
use crate::base::queue::Queue;
use crate::config::setup::Setup;

/// An election takes time in the square of the members. Beyond this many, it waits until the entries
/// are a part of them, or until `clear` calls for one.
const MANY: usize = 256;
const WAITING_PART: usize = 4;

#[derive(Debug, Clone)]
pub(crate) struct Standings {
    goal: Option<Box<dyn Goal>>,
    members: Vec<Leader>,
    /// A bit for each arm, set for the members.
    marks: Vec<u64>,
    /// Whether a member of a wider goal keeps its highest key. L holds at all times, so its highest
    /// value does too, and guards that only rise leave parked arms parked.
    ratchet: bool,
    /// For the one best arm: every entry.
    queue: Queue,
    /// For other goals: the entries since the last election. Those that lose it are forgotten until
    /// they are entered again, as any set of members gives a true gap.
    entered: Vec<u32>,
    /// Whether the next election may not wait.
    urgent: bool,
}

#[inline]
fn marked(marks: &[u64], arm: u32) -> bool {
    (marks.get(arm as usize / 64)).is_some_and(|word| word >> (arm % 64) & 1 == 1)
}

impl Standings {
    pub fn new(setup: &Setup, ratchet: bool) -> Self {
        Self {
            goal: super::build(setup),
            ratchet,
            members: Vec::new(),
            marks: Vec::new(),
            queue: Queue::with_capacity(0),
            entered: Vec::new(),
            urgent: false,
        }
    }

    #[inline]
    pub fn members(&self) -> &[Leader] {
        &self.members
    }

    /// The first member.
    #[inline]
    pub fn leader(&self) -> Option<Leader> {
        self.members.first().copied()
    }

    /// Whether the leader guards every arm, so that arms can be ranked by U alone.
    #[inline]
    pub fn one_guard(&self) -> bool {
        self.goal.is_none()
    }

    /// Whether an arm that lost an election has to be entered again to have another chance.
    pub fn forgets(&self) -> bool {
        self.goal.is_some()
    }

    pub fn clear(&mut self) {
        self.queue.clear();
        self.urgent = true;
    }

    pub fn enter(&mut self, key: f64, arm: u32) {
        match self.goal {
            _ if key == f64::NEG_INFINITY => {}
            None => self.queue.push(key, arm),
            Some(_) => self.entered.push(arm),
        }
    }

    /// `key` gives an arm's present key, or −∞ if it may not be a member, as when it is `out` of
    /// the race. With `drifted`, keys may have moved without being entered again. Returns the
    /// arms that lost the lead, or their membership.
    pub fn elect(
        &mut self,
        key: impl Fn(u32) -> f64,
        out: impl Fn(u32) -> bool,
        drifted: bool,
        terms: Terms,
    ) -> Vec<u32> {
        let leader = self.leader().map(|leader| leader.arm);
        let before = self.choose(key, out, drifted, terms);
        let overtaken = leader.filter(|&arm| self.leader().is_none_or(|now| now.arm != arm));
        let dropped = before
            .iter()
            .map(|old| old.arm)
            .filter(|&arm| !self.holds(arm));
        overtaken.into_iter().chain(dropped).collect()
    }

    /// Returns the members before, if a wider goal chose anew.
    fn choose(
        &mut self,
        key: impl Fn(u32) -> f64,
        out: impl Fn(u32) -> bool,
        drifted: bool,
        terms: Terms,
    ) -> Vec<Leader> {
        let keyed = |arm| Leader {
            arm,
            lower: key(arm),
        };
        let Some(goal) = &mut self.goal else {
            self.members.clear();
            while let Some((entered, arm)) = self.queue.peek(|_, _| true) {
                let now = keyed(arm);
                if now.lower == entered {
                    self.members.push(now);
                    break;
                }
                self.queue.pop();
                if drifted {
                    self.enter(now.lower, arm);
                }
            }
            return Vec::new();
        };
        let held = |member: &Leader| match keyed(member.arm) {
            now if self.ratchet && now.lower > f64::NEG_INFINITY && now.lower < member.lower => {
                *member
            }
            now => now,
        };
        let may_wait = self.members.len() > MANY
            && !std::mem::take(&mut self.urgent)
            && self.entered.len() < self.members.len() / WAITING_PART;
        if (may_wait || self.entered.is_empty() && !drifted)
            && self.members.iter().all(|member| !out(member.arm))
        {
            return Vec::new();
        }
        let entries = self
            .entered
            .drain(..)
            .filter(|&arm| !marked(&self.marks, arm))
            .map(keyed);
        let all = entries.chain(self.members.iter().map(held));
        let mut ranked: Vec<Leader> = all.filter(|next| next.lower > f64::NEG_INFINITY).collect();
        ranked.sort_unstable_by(|a, b| b.lower.total_cmp(&a.lower).then(a.arm.cmp(&b.arm)));
        ranked.dedup();
        let chosen = goal.choose(&ranked, terms);
        for member in self.members.iter().chain(&chosen) {
            let word = member.arm as usize / 64;
            self.marks.resize(self.marks.len().max(word + 1), 0);
            self.marks[word] ^= 1 << (member.arm % 64);
        }
        std::mem::replace(&mut self.members, chosen)
    }

    #[inline]
    pub fn holds(&self, arm: u32) -> bool {
        match self.goal {
            None => self.members.first().is_some_and(|leader| leader.arm == arm),
            Some(_) => marked(&self.marks, arm),
        }
    }

    #[inline]
    pub fn guard(&self, arm: u32, terms: Terms) -> Option<Leader> {
        match &self.goal {
            Some(goal) if !self.holds(arm) => goal.guard(&self.members, arm, terms),
            _ => self.members.first().copied(),
        }
    }

    /// How far the lowest guard lies below the highest.
    pub fn spread(&self) -> f64 {
        let sloped = self.goal.as_ref().is_some_and(|goal| !goal.uniform());
        let lowers = self
            .members
            .iter()
            .map(|member| member.lower)
            .filter(|_| sloped);
        lowers
            .clone()
            .reduce(f64::max)
            .zip(lowers.reduce(f64::min))
            .map_or(0.0, |(high, low)| high - low)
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
        let places: BTreeMap<u32, usize> = self.members.iter().map(|m| m.arm).zip(0..).collect();
        let mut needs: Vec<f64> = self.members.iter().map(|member| member.lower).collect();
        let weakest = needs.iter().copied().fold(f64::INFINITY, f64::min);
        for (arm, upper) in uppers.filter(|&(_, upper)| upper > weakest) {
            let guard = || {
                let guard = self.guard(arm, terms)?;
                (upper > guard.lower).then_some(guard.arm)
            };
            if let Some(member) = self.holds(arm).then_some(arm).or_else(guard) {
                needs[places[&member]] = needs[places[&member]].max(upper);
            }
        }
        goal.answer(&self.members, needs, terms)
    }
}
