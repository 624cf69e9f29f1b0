//! Levels: 0 for an arm that has not run, and then one for each stop on the ladder.

use crate::config::ladder::Ladder;

/// Where a level lies on the ladder.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stage {
    pub tried: bool,
    /// The part of a full training that is still to come, and how often that doubles its training.
    pub left: f32,
    pub doublings_left: f32,
}

#[derive(Debug, Clone)]
pub(crate) struct Levels {
    /// A score between two stops is read as if the lower had given it, which errs hopeful.
    of_rung: Vec<u8>,
    /// The rung of each level from 1 on.
    pub stops: Vec<u8>,
    /// For each level below the top.
    pub(super) stages: Vec<Stage>,
    /// The binary logarithm of each level's fidelity.
    pub(super) log_fidelity: Vec<f32>,
}

impl Levels {
    pub fn new(ladder: &Ladder) -> Self {
        let stops: Vec<u8> = ladder.path(0).collect();
        let fidelity = |at: usize| ladder.fidelity(stops[at]);
        let top = fidelity(stops.len() - 1);
        let untried = Stage {
            tried: false,
            left: 1.0,
            doublings_left: (top / fidelity(0)).log2() as f32,
        };
        let tried = (0..stops.len() - 1).map(|at| Stage {
            tried: true,
            left: (1.0 - fidelity(at) / top).max(1e-3) as f32,
            doublings_left: (top / fidelity(at)).log2() as f32,
        });
        Self {
            of_rung: (0..=ladder.top())
                .map(|k| stops.partition_point(|&s| s <= k) as u8)
                .collect(),
            stages: std::iter::once(untried).chain(tried).collect(),
            log_fidelity: std::iter::once(0)
                .chain(0..stops.len())
                .map(|at| fidelity(at).log2() as f32)
                .collect(),
            stops,
        }
    }

    #[inline]
    pub fn of(&self, rung: Option<u8>) -> u8 {
        rung.map_or(0, |rung| self.of_rung[rung as usize])
    }

    #[inline]
    pub fn top(&self) -> u8 {
        self.stops.len() as u8
    }
}
