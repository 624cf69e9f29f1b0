//! The rungs, and the path that arms take up them.

use crate::config::setup::Setup;

#[derive(Debug, Clone)]
pub(crate) struct Ladder {
    fidelities: Vec<f64>,
    next: Vec<u8>,
    resume: bool,
    /// Empty: from every rung to every higher one.
    resumes: Vec<Vec<bool>>,
}

impl Ladder {
    pub fn new(setup: &Setup) -> Self {
        let (fidelities, resume) = (&setup.fidelities, setup.resume);
        let ratio = if resume {
            setup.tuning.pace.least_ratio_resumed
        } else {
            setup.tuning.pace.least_ratio_from_scratch
        };
        let top = fidelities.len() - 1;
        let mut next = vec![top as u8; fidelities.len()];
        let mut stop = top;
        for rung in (0..top).rev() {
            next[rung] = stop as u8;
            if fidelities[rung] * ratio <= fidelities[stop] {
                stop = rung;
            }
        }
        Self {
            fidelities: fidelities.to_vec(),
            next,
            resume,
            resumes: setup.resumes.clone(),
        }
    }

    pub fn len(&self) -> usize {
        self.fidelities.len()
    }

    #[inline]
    pub fn top(&self) -> u8 {
        (self.fidelities.len() - 1) as u8
    }

    #[inline]
    pub fn fidelity(&self, rung: u8) -> f64 {
        self.fidelities[rung as usize]
    }

    /// Whether a run that stopped at `from` can go on `to` a higher rung.
    #[inline]
    pub fn resumes(&self, from: u8, to: u8) -> bool {
        self.resume && (self.resumes.get(from as usize)).is_none_or(|row| row[to as usize])
    }

    /// The training that takes a seed from its checkpoint, if any, to `rung`.
    #[inline]
    pub fn span(&self, start: Option<u8>, rung: u8) -> f64 {
        self.fidelity(rung) - start.map_or(0.0, |start| self.fidelity(start))
    }

    /// The stop after `rung`; the top rung is its own.
    #[inline]
    pub fn next(&self, rung: u8) -> u8 {
        self.next[rung as usize]
    }

    /// The stops from `rung` to the top, both included.
    pub fn path(&self, rung: u8) -> impl Iterator<Item = u8> + '_ {
        std::iter::successors(Some(rung), |&k| (k < self.top()).then(|| self.next(k)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dense_ladder_is_thinned_but_keeps_both_ends() {
        let epochs: Vec<f64> = (1..=16).map(f64::from).collect();
        let ladder = Ladder::new(&Setup {
            resume: false,
            ..Setup::new([1.0], epochs, 0.1)
        });
        let stops: Vec<f64> = ladder.path(0).map(|k| ladder.fidelity(k)).collect();
        assert_eq!(stops, [1.0, 2.0, 4.0, 8.0, 16.0]);
    }
}
