//! What the user states before a search.

use std::fmt::Debug;
use std::sync::Arc;

use super::calibration::Calibration;
use super::curve::Curve;
use super::domain::Domain;
use super::rounds::Rounds;
use super::tuning::Tuning;

/// The largest pool.
pub const MAX_ARMS: usize = 100_000_000;
/// The longest ladder. A rung's index fits in a byte.
pub const MAX_RUNGS: usize = 255;
/// The most seeds that one arm is given.
pub const MAX_SEEDS: u32 = 1 << 24;

/// One number for the whole pool, or one per arm.
#[derive(Debug, Clone)]
pub enum PerArm {
    /// The same for every arm.
    Same(f64),
    /// One per arm. Shared, so that copying a search does not copy it.
    Each(Arc<[f64]>),
}

impl PerArm {
    #[inline]
    pub(crate) fn get(&self, arm: u32) -> f64 {
        match self {
            Self::Same(value) => *value,
            Self::Each(values) => values[arm as usize],
        }
    }
}

/// How far the scores of an arm's seeds scatter around their mean.
#[derive(Debug, Clone)]
pub enum Sigma {
    /// A sub-Gaussian scale for each rung. All zero: one run per arm is the truth.
    Known(Vec<f64>),
    /// Gaussian noise, pooled per rung from repeated seeds.
    Estimate,
}

/// What one unit of fidelity costs.
#[derive(Debug, Clone)]
pub enum UnitCost {
    /// One, until a cost is reported; measured from then on.
    Unstated,
    /// Learned from reported costs. Jobs are not priced before the first report.
    Measured,
    /// Stated by the user.
    Known(PerArm),
}

/// Where the bound on the rise from a rung to the top comes from.
#[derive(Debug, Clone)]
pub enum EnvelopeSetup {
    /// Given: B = g·f^−α below the top rung.
    PowerLaw {
        /// The bias at fidelity 1.
        g: PerArm,
        /// How fast the bias falls.
        alpha: f64,
        /// Whether g is a rule of thumb, which no theorem may rest on.
        guessed: bool,
    },
    /// A power law, fitted on arms that are finished for the purpose.
    Calibrated(Calibration),
    /// A forecast from each arm's columns and curve, fitted on the search's own curves.
    Learned,
}

/// Where an envelope comes from, and so what a certificate rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Basis {
    /// Stated by the user. Data can refute it, but never change it.
    Given,
    /// A power law, fitted on arms that were finished for the purpose.
    Calibrated,
    /// A forecast, fitted on the search's own curves. It covers noise below the top rung too.
    Learned,
}

/// Numbers that may lie in the caller's own memory, in any type, so that a wide pool is not copied.
pub trait Values: Debug + Send + Sync {
    /// How many there are.
    fn count(&self) -> usize;

    /// Fills `out` with those from the `first` on.
    fn read(&self, first: usize, out: &mut [f64]);

    /// One of them.
    fn at(&self, row: usize) -> f64 {
        let mut one = [0.0];
        self.read(row, &mut one);
        one[0]
    }
}

impl Values for Arc<[f64]> {
    fn count(&self) -> usize {
        self.len()
    }

    fn read(&self, first: usize, out: &mut [f64]) {
        out.copy_from_slice(&self[first..first + out.len()]);
    }
}

/// A column of the pool that a learned envelope reads.
#[derive(Debug, Clone)]
pub struct Feature {
    /// One for each arm. NaN is a missing value.
    pub values: Arc<dyn Values>,
    /// Whether they are labels of choices, whose order means nothing.
    pub categorical: bool,
}

/// What is wanted, among the arms that keep to every limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Question {
    /// This many of the best arms.
    Top(usize),
    /// The ε-Pareto set of the score against the compared metrics.
    Front,
    /// The arm that is lowest on the one compared metric, among those within ε of the best.
    Smallest,
}

/// What an arm's scores at its rungs are of its training.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scores {
    /// Each is that of the moment, and the last is its value.
    Last,
    /// Each is its best so far, so an unfinished arm may be the answer.
    BestSoFar,
    /// Each is its mean over a random sample. A given envelope then holds only with some probability,
    /// so no single arm refutes it.
    SampleMean,
}

/// Where a metric's values come from.
#[derive(Debug, Clone)]
pub enum Source {
    /// One for each arm.
    Known(Arc<[f64]>),
    /// Each job at the first rung measures it.
    Measured {
        /// The sub-Gaussian scale of a reading.
        sigma: f64,
        /// How far an answer may truly be above its limit, or above an arm that it stands for.
        tolerance: f64,
    },
}

/// Something to keep low, such as latency.
#[derive(Debug, Clone)]
pub struct Metric {
    /// For messages.
    pub name: String,
    /// Its values.
    pub source: Source,
    /// Arms above this are excluded.
    pub limit: Option<f64>,
    /// Whether the question compares arms on it.
    pub compared: bool,
}

/// The whole statement of a search. Start from [`Setup::new`].
#[derive(Debug, Clone)]
pub struct Setup {
    /// Each arm's capacity.
    pub capacity: Arc<[f64]>,
    /// Columns whose non-negative mix a fitted envelope takes for capacity. Empty: `capacity`.
    pub signals: Vec<Arc<[f64]>>,
    /// Further columns, for a learned envelope.
    pub features: Vec<Feature>,
    /// The rungs, rising.
    pub fidelities: Vec<f64>,
    /// Each rung's 1/ψ, which a power law takes for f. Empty: its fidelity.
    pub progress: Vec<f64>,
    /// Whether a run that stopped at rung i can go on to rung j. Empty: always.
    pub resumes: Vec<Vec<bool>>,
    /// What is wanted.
    pub question: Question,
    /// The share of the pool that may end more than ε better than the answer. `None`: no arm.
    pub within_top: Option<f64>,
    /// Whether the pool is itself the sample that this calls for, of a space. No arm is then left out.
    pub sampled: bool,
    /// The space that it is a sample of, if new points may be proposed.
    pub domain: Option<Domain>,
    /// Limits, and what the question compares arms on.
    pub metrics: Vec<Metric>,
    /// Arms with higher values are tried first.
    pub prior: Option<Arc<[f64]>>,
    /// What earlier sweeps predict of each arm, as normal scores: at the end, and early. Or empty.
    pub hints: Vec<Arc<[f64]>>,
    /// How far behind the best arm the answer may be.
    pub epsilon: f64,
    /// The chance allowed for a wrong certificate.
    pub delta: f64,
    /// The noise between seeds.
    pub sigma: Sigma,
    /// The fidelity from which training never lowers an arm's expected score.
    pub monotone_from: Option<f64>,
    /// Whether repeat `n` has the same random seed for every arm.
    pub shared_seeds: bool,
    /// The envelope.
    pub envelope: EnvelopeSetup,
    /// The curves of an earlier search, which a fitted envelope starts from.
    pub earlier: Arc<[Curve]>,
    /// The fidelity, beyond the top rung and maybe infinite, whose score is an arm's value.
    pub target: Option<f64>,
    /// The schedule of CASH rounds. `None`: best first.
    pub rounds: Option<Rounds>,
    /// The cost of one unit of fidelity.
    pub unit_cost: UnitCost,
    /// A cap on the cost of all jobs issued.
    pub budget: Option<f64>,
    /// A cap on the seeds of any one arm.
    pub max_seeds: Option<u32>,
    /// Whether low scores are good.
    pub minimize: bool,
    /// If not, the search stops once training has plainly made scores worse.
    pub direction_stated: bool,
    /// Whether a job may start from the checkpoint of a lower rung.
    pub resume: bool,
    /// Fixes every random choice.
    pub seed: u64,
    /// By rising arm, the first random seed of those that began under another number.
    pub kept_seeds: Arc<[(u32, u32)]>,
    /// What the scores are.
    pub scores: Scores,
    /// The tuned constants.
    pub tuning: Tuning,
}

impl Setup {
    /// The defaults: δ = 0.05, no noise, a learned envelope, maximise, resume.
    pub fn new(capacity: impl Into<Arc<[f64]>>, fidelities: Vec<f64>, epsilon: f64) -> Self {
        Self {
            capacity: capacity.into(),
            sigma: Sigma::Known(vec![0.0; fidelities.len()]),
            fidelities,
            epsilon,
            progress: Vec::new(),
            resumes: Vec::new(),
            question: Question::Top(1),
            metrics: Vec::new(),
            prior: None,
            hints: Vec::new(),
            delta: 0.05,
            monotone_from: None,
            shared_seeds: false,
            envelope: EnvelopeSetup::Learned,
            features: Vec::new(),
            within_top: None,
            sampled: false,
            domain: None,
            signals: Vec::new(),
            earlier: Arc::new([]),
            target: None,
            rounds: None,
            unit_cost: UnitCost::Unstated,
            budget: None,
            max_seeds: None,
            minimize: false,
            direction_stated: true,
            resume: true,
            seed: 0,
            kept_seeds: Arc::new([]),
            scores: Scores::Last,
            tuning: Tuning::default(),
        }
    }

    /// The signals, or else the one capacity.
    pub(crate) fn capacity_columns(&self) -> &[Arc<[f64]>] {
        match self.signals.is_empty() {
            true => std::slice::from_ref(&self.capacity),
            false => &self.signals,
        }
    }

    /// What a power law takes for each rung's f.
    pub(crate) fn law_fidelities(&self) -> &[f64] {
        if self.progress.is_empty() {
            &self.fidelities
        } else {
            &self.progress
        }
    }

    /// How many metrics are measured with noise.
    pub(crate) fn noisy_metrics(&self) -> usize {
        let noisy = |m: &&Metric| matches!(m.source, Source::Measured { sigma, .. } if sigma > 0.0);
        self.metrics.iter().filter(noisy).count()
    }

    /// Whether finished arms are also compared seed by seed.
    pub(crate) fn paired(&self) -> bool {
        self.shared_seeds
            && self.noisy()
            && self.question == Question::Top(1)
            && self.rounds.is_none()
    }

    /// The most seeds that say more than one does. Without noise, seed 0 is the truth.
    pub(crate) fn useful_seeds(&self) -> u32 {
        match self.noisy() {
            true => self.max_seeds.unwrap_or(MAX_SEEDS),
            false => 1,
        }
    }

    pub(crate) fn basis(&self) -> Basis {
        match self.envelope {
            EnvelopeSetup::PowerLaw { .. } => Basis::Given,
            EnvelopeSetup::Calibrated(_) => Basis::Calibrated,
            EnvelopeSetup::Learned => Basis::Learned,
        }
    }

    pub(crate) fn noisy(&self) -> bool {
        match &self.sigma {
            Sigma::Known(sigma) => sigma.iter().any(|&s| s > 0.0),
            Sigma::Estimate => true,
        }
    }
}
