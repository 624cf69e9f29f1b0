//! σ for each rung: stated, or bounded from repeated seeds.
//!
//! With Gaussian noise, each seed after an arm's first adds σ²·χ²₁ to that arm's sum of squares.
//! The sums are pooled per rung, and looked at when the degrees of freedom ν reach 4, 6, 9, ….
//! Look j takes the bound σ² ≤ squares / (the χ²_ν quantile at d/(j(j+1))), so that all looks
//! together fail with chance at most d, the rung's part of the ledger's share.

use statrs::function::gamma::gamma_lr;

use crate::config::setup::{Basis, Setup, Sigma};
use crate::stats::tally::Tally;

/// With fewer degrees of freedom the bound on σ is too wide to use, and a look would waste a part of d.
const FIRST_LOOK: u32 = 4;
/// Scores such as accuracies take few values, so a few exact ties do not yet mean no noise.
const TIES_BELIEVED: u32 = 28;
/// Beside a forecast: the first look, the chance that σ is higher than it says, and the ties believed.
/// Noise as large as one step of the score gives three in a row 2% of the time.
const ROUGH_FIRST_LOOK: u32 = 2;
const ROUGH_CHANCE: f64 = 0.2;
const ROUGH_TIES: u32 = 3;
/// The chance that an arm as quiet as the rest is called noisier, over all its seeds.
const FALSE_ALARM: f64 = 1e-5;

#[derive(Debug, Clone)]
pub(crate) enum Noise {
    Known(Vec<f64>),
    Estimated(Estimate),
}

#[derive(Debug, Clone)]
pub(crate) struct Estimate {
    rungs: Vec<Pooled>,
    /// The chance that one rung's bound ever fails.
    share: f64,
    shared_seeds: bool,
    /// Whether σ is only estimated on the high side, and not bounded.
    rough: bool,
}

#[derive(Debug, Clone)]
struct Pooled {
    squares: f64,
    freedom: u32,
    looks: u32,
    next_look: u32,
    bound: f64,
    /// The largest standard deviation among arms that refuted equal noise.
    loudest: f64,
    jobs: u32,
    repeats: u32,
}

impl Noise {
    pub fn new(setup: &Setup, share: f64) -> Self {
        let rungs = setup.fidelities.len();
        let unknown = Pooled {
            squares: 0.0,
            freedom: 0,
            looks: 0,
            next_look: if setup.basis() == Basis::Learned {
                ROUGH_FIRST_LOOK
            } else {
                FIRST_LOOK
            },
            bound: f64::INFINITY,
            loudest: 0.0,
            jobs: 0,
            repeats: 0,
        };
        match &setup.sigma {
            Sigma::Known(sigma) => Self::Known(sigma.clone()),
            Sigma::Estimate => Self::Estimated(Estimate {
                rungs: vec![unknown; rungs],
                share: share / rungs as f64,
                shared_seeds: setup.shared_seeds,
                rough: setup.basis() == Basis::Learned,
            }),
        }
    }

    pub fn known(&self) -> bool {
        matches!(self, Self::Known(_))
    }

    /// σ for an arm that has not shown its own. Infinite until a rung has enough repeats.
    #[inline]
    pub fn at(&self, rung: u8) -> f64 {
        match self {
            Self::Known(sigma) => sigma[rung as usize],
            Self::Estimated(estimate) => {
                let pooled = &estimate.rungs[rung as usize];
                pooled.bound.max(pooled.loudest)
            }
        }
    }

    /// σ for one arm at one rung.
    #[inline]
    pub fn of(&self, tally: &Tally) -> f64 {
        match self {
            Self::Estimated(estimate) if tally.n > 1 => estimate.of(tally),
            _ => self.at(tally.rung),
        }
    }

    /// Whether some arm has shown that noise is not equal across arms.
    pub fn unequal(&self) -> bool {
        matches!(self, Self::Estimated(e) if e.rungs.iter().any(|rung| rung.loudest > 0.0))
    }

    #[inline]
    pub fn note_issued(&mut self, rung: u8, firsts: u32, repeats: u32) {
        if let Self::Estimated(estimate) = self {
            let pooled = &mut estimate.rungs[rung as usize];
            pooled.jobs += firsts + repeats;
            pooled.repeats += repeats;
        }
    }

    /// Whether repeats at this rung are worth running just to tighten σ. The more jobs a rung
    /// sees, the more a tighter σ saves.
    pub fn wants_repeats(&self, rung: u8) -> bool {
        let Self::Estimated(estimate) = self else {
            return false;
        };
        let pooled = &estimate.rungs[rung as usize];
        let have = match estimate.shared_seeds {
            true => pooled.freedom,
            false => pooled.repeats,
        };
        match estimate.rough {
            true => pooled.bound == f64::INFINITY && have <= pooled.freedom.max(pooled.next_look),
            false => f64::from(have) < 8.0 + 4.0 * f64::from(pooled.jobs).sqrt(),
        }
    }

    /// Takes in one more seed of `tally`. Returns whether the rung's σ changed.
    pub fn note_repeat(&mut self, tally: &Tally, added: f64) -> bool {
        let Self::Estimated(estimate) = self else {
            return false;
        };
        let pooled = &mut estimate.rungs[tally.rung as usize];
        let before = (pooled.bound, pooled.loudest);
        if pooled.refuted_by(tally) {
            let deviation = (tally.squares / f64::from(tally.n - 1)).sqrt();
            pooled.loudest = pooled.loudest.max(deviation);
        }
        // A shared seed may move all arms together, so it counts once however many arms run it.
        if !estimate.shared_seeds || tally.n - 1 > pooled.freedom {
            pooled.squares += added;
            pooled.freedom += 1;
        }
        if pooled.freedom == pooled.next_look {
            pooled.looks += 1;
            pooled.next_look += pooled.next_look / 2;
            let (chance, ties) = match estimate.rough {
                true if many_digits(tally.mean) => (ROUGH_CHANCE, 0),
                true => (ROUGH_CHANCE, ROUGH_TIES),
                false => (
                    estimate.share / f64::from(pooled.looks * (pooled.looks + 1)),
                    TIES_BELIEVED,
                ),
            };
            if pooled.squares > 0.0 || pooled.freedom >= ties {
                pooled.bound = sigma_bound(pooled.squares, pooled.freedom, chance);
            }
        }
        before != (pooled.bound, pooled.loudest)
    }
}

impl Estimate {
    fn of(&self, tally: &Tally) -> f64 {
        let pooled = &self.rungs[tally.rung as usize];
        let refutes = pooled.refuted_by(tally);
        if !refutes && pooled.loudest <= pooled.bound {
            return pooled.bound;
        }
        let n = f64::from(tally.n);
        let own = sigma_bound(tally.squares, tally.n - 1, self.share / (n * (n - 1.0)));
        match refutes {
            true => own,
            false => own.clamp(pooled.bound, pooled.loudest),
        }
    }
}

impl Pooled {
    /// Laurent and Massart's tail: P(χ²_ν > ν + 2·sqrt(νx) + 2x) ≤ exp(−x).
    fn refuted_by(&self, tally: &Tally) -> bool {
        let freedom = f64::from(tally.n - 1);
        let variance = self.bound * self.bound;
        if tally.squares <= variance * freedom {
            return false;
        }
        let x = (freedom * (freedom + 1.0) / FALSE_ALARM).ln();
        tally.squares > variance * (freedom + 2.0 * (freedom * x).sqrt() + 2.0 * x)
    }
}

/// Whether a score is no ratio of small counts, which tie by chance as accuracies do.
pub fn many_digits(score: f64) -> bool {
    // Single precision hides all but the smallest counts.
    let near = |count: f64| if count <= 2e3 { 1e-7 } else { 1e-15 } * count * score.abs().min(1.0);
    let ratio = |count: f64| (score * count - (score * count).round()).abs() <= near(count);
    score.is_finite() && !(1..=100_000).map(f64::from).any(ratio)
}

/// The σ at which so small a sum of squares has only this `chance`.
fn sigma_bound(squares: f64, freedom: u32, chance: f64) -> f64 {
    let freedom = f64::from(freedom);
    // Bisects the logarithm of the quantile and keeps the low end, which errs wide.
    let (mut low, mut high) = (-200.0, freedom.ln());
    for _ in 0..20 {
        let middle: f64 = (low + high) / 2.0;
        if gamma_lr(freedom / 2.0, middle.exp() / 2.0) < chance {
            low = middle;
        } else {
            high = middle;
        }
    }
    // Squares that overflowed give NaN, which must count as no bound.
    (squares / f64::exp(low)).sqrt().min(f64::INFINITY)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::setup::EnvelopeSetup;

    fn estimate(shared_seeds: bool) -> Noise {
        let setup = Setup {
            sigma: Sigma::Estimate,
            shared_seeds,
            envelope: EnvelopeSetup::Calibrated(Default::default()),
            ..Setup::new([1.0], vec![1.0], 0.1)
        };
        Noise::new(&setup, 0.005)
    }

    fn pair(squares: f64) -> Tally {
        Tally {
            squares,
            n: 2,
            ..Tally::default()
        }
    }

    #[test]
    fn the_bound_matches_a_table_of_chi_squared() {
        // The 1% point of χ² with 10 degrees of freedom is 2.5582.
        assert!((sigma_bound(2.5582, 10, 0.01) - 1.0).abs() < 1e-3);
    }

    #[test]
    fn a_loud_arm_widens_itself_and_the_untested() {
        let mut noise = estimate(false);
        assert_eq!(noise.at(0), f64::INFINITY);
        for _ in 0..500 {
            noise.note_repeat(&pair(1.0), 1.0);
        }
        assert!((1.0..1.3).contains(&noise.at(0)) && !noise.unequal());
        noise.note_repeat(&pair(400.0), 400.0);
        assert!(noise.unequal());
        assert_eq!(noise.at(0), 20.0);
        assert!(noise.of(&pair(400.0)) > 20.0);
    }

    #[test]
    fn a_shared_seed_counts_once() {
        let mut noise = estimate(true);
        for _ in 0..500 {
            noise.note_repeat(&pair(1.0), 1.0);
        }
        assert_eq!(noise.at(0), f64::INFINITY);
    }
}
