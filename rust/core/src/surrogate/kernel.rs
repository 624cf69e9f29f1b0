//! The covariance of two observations, each of a run at a point x, with a part l of its training to come.
//!
//! ```text
//! k = s(l)·s(l′)·( k_x·(settings + both·k_l) + [same run]·(own + own_curve·k_l) + curve·k_l ) + 1 + noise
//! ```
//!
//! k_x mixes a Matérn 5/2 of all settings with a sum of rational quadratics of each alone, and a line. k_l is
//! a Matérn 3/2 of the lag, and s(l) = tilt^l lets early scores vary less than final ones.

use crate::base::transcendental::exp_of_negative;
use crate::base::vectors::on_widest;
use crate::config::fitted::Prior;

/// The hyperparameters that follow the length scales.
#[derive(Clone, Copy)]
pub(super) enum Extra {
    Settings,
    Both,
    Own,
    OwnCurve,
    Curve,
    LagScale,
    Tilt,
    Noise,
    /// The odds of the sum over single settings.
    Additive,
}

pub(super) const EXTRAS: usize = Extra::Additive as usize + 1;
/// Points are read this many at a time, on vector instructions.
const BLOCK: usize = 16;
/// Two choices are as far apart as two numbers at this squared distance.
const BETWEEN_CHOICES: f64 = 0.25;

/// Points, by axis. A number lies in 0..1, and a choice is its place in a list. NaN is a setting that
/// the point lacks.
#[derive(Debug, Clone, Default)]
pub(crate) struct Points {
    /// For each axis, whether it holds choices.
    choices: Vec<bool>,
    columns: Vec<Vec<[f64; BLOCK]>>,
    count: usize,
}

impl Points {
    pub fn new(choices: &[bool]) -> Self {
        Self {
            choices: choices.to_vec(),
            columns: vec![Vec::new(); choices.len()],
            count: 0,
        }
    }

    pub fn of<'a>(choices: &[bool], points: impl Iterator<Item = &'a [f64]>) -> Self {
        let mut all = Self::new(choices);
        points.for_each(|point| all.push(point));
        all
    }

    pub fn push(&mut self, point: &[f64]) {
        for ((column, &choice), &value) in self.columns.iter_mut().zip(&self.choices).zip(point) {
            column.resize(self.count / BLOCK + 1, [0.0; BLOCK]);
            column[self.count / BLOCK][self.count % BLOCK] = present(value, choice);
        }
        self.count += 1;
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn width(&self) -> usize {
        self.choices.len()
    }

    pub fn row(&self, at: usize) -> Vec<f64> {
        self.columns
            .iter()
            .map(|column| column.as_flattened()[at])
            .collect()
    }

    #[inline(always)]
    fn block(&self, axis: usize, block: usize) -> &[f64; BLOCK] {
        &self.columns[axis][block]
    }

    /// The squared distances of a block along an axis from a value, times the `inverse` of a squared length.
    #[inline(always)]
    fn apart(&self, axis: usize, block: usize, value: f64, inverse: f64) -> [f64; BLOCK] {
        let choice = self.choices[axis];
        let own = present(value, choice);
        let most = if choice { BETWEEN_CHOICES } else { f64::MAX };
        let mut apart = *self.block(axis, block);
        for other in &mut apart {
            let squared = (own - *other) * (own - *other);
            *other = inverse * if squared < most { squared } else { most };
        }
        apart
    }
}

#[inline(always)]
fn present(value: f64, choice: bool) -> f64 {
    match (value.is_nan(), choice) {
        (false, _) => value,
        (true, false) => 0.5,
        (true, true) => -1.0,
    }
}

/// The factors of one pair of lags: on k_x, on being the same run, and on nothing.
pub(super) type Factors = [f64; 3];

#[derive(Debug, Clone)]
pub(super) struct Kernel {
    /// One over each squared length scale.
    inverses: Vec<f64>,
    extras: [f64; EXTRAS],
    /// The variance of the line, and how much faster one setting's own effect changes.
    linear: f64,
    sharpness: f64,
}

/// The parts of k_x between one point and a block of others: the squared distance, the sum over single
/// settings, and the line.
type Parts = [[f64; BLOCK]; 3];

/// The value, and its slope along the logarithm of a length scale that holds all of the distance.
#[inline(always)]
fn matern(squared: f64) -> (f64, f64) {
    let root = (5.0 * squared).sqrt();
    let decay = exp_of_negative(-root);
    (
        (1.0 + root + root * root / 3.0) * decay,
        5.0 / 3.0 * (1.0 + root) * decay,
    )
}

impl Kernel {
    pub fn new(logs: &[f64], prior: &Prior) -> Self {
        let (lengths, extras) = logs.split_at(logs.len() - EXTRAS);
        Self {
            inverses: lengths.iter().map(|log| (-2.0 * log).exp()).collect(),
            extras: std::array::from_fn(|at| extras[at].exp()),
            linear: f64::from(prior.linear) * 12.0 / lengths.len().max(1) as f64,
            sharpness: f64::from(prior.sharpness) * lengths.len() as f64,
        }
    }

    pub fn get(&self, extra: Extra) -> f64 {
        self.extras[extra as usize]
    }

    pub fn length(&self, axis: usize) -> f64 {
        self.inverses[axis].powf(-0.5)
    }

    fn additive(&self) -> f64 {
        1.0 - 1.0 / (1.0 + self.get(Extra::Additive))
    }

    pub fn factors(&self, lag: f64, other: f64) -> Factors {
        let root = 3f64.sqrt() * (lag - other).abs() / self.get(Extra::LagScale);
        let near = (1.0 + root) * (-root).exp();
        let scale = self.get(Extra::Tilt).powf(lag + other);
        [
            scale * (self.get(Extra::Settings) + self.get(Extra::Both) * near),
            scale * (self.get(Extra::Own) + self.get(Extra::OwnCurve) * near),
            self.get(Extra::Curve) * near + 1.0,
        ]
    }

    #[inline(always)]
    fn parts(&self, point: &[f64], others: &Points, block: usize) -> Parts {
        let [mut squared, mut single, mut line] = [[0.0; BLOCK]; 3];
        let share = 1.0 / point.len().max(1) as f64;
        for (axis, (&value, &inverse)) in point.iter().zip(&self.inverses).enumerate() {
            let apart = others.apart(axis, block, value, inverse);
            let values = others.block(axis, block);
            let slope =
                self.linear * (present(value, false) - 0.5) * f64::from(!others.choices[axis]);
            for i in 0..BLOCK {
                squared[i] += apart[i];
                single[i] += share / (1.0 + self.sharpness * apart[i]);
                line[i] += slope * (values[i] - 0.5);
            }
        }
        [squared, single, line]
    }

    /// Fills `out` with k_x between a point and each of the `others`.
    pub fn across(&self, point: &[f64], others: &Points, out: &mut [f64]) {
        let additive = self.additive();
        on_widest(
            #[inline(always)]
            || {
                for (block, out) in out.chunks_mut(BLOCK).enumerate() {
                    let [mut own, single, line] = self.parts(point, others, block);
                    for i in 0..BLOCK {
                        let joint = matern(own[i]).0;
                        own[i] = joint + additive * (single[i] - joint) + line[i];
                    }
                    out.copy_from_slice(&own[..out.len()]);
                }
            },
        );
    }

    /// k_x of a point with itself.
    pub fn own(&self, point: &[f64], others: &Points) -> f64 {
        let numbers = point.iter().zip(&others.choices).filter(|own| !own.1);
        let line: f64 = numbers
            .map(|own| (present(*own.0, false) - 0.5).powi(2))
            .sum();
        1.0 - self.additive() * f64::from(point.is_empty()) + self.linear * line
    }

    /// Adds to `slopes` those of Σ weight·k_x, between a point and the `others`, along the logarithms of
    /// the length scales and of the additive odds.
    pub fn add_slopes(&self, point: &[f64], others: &Points, weights: &[f64], slopes: &mut [f64]) {
        let (additive, width) = (self.additive(), point.len());
        let of_single = 2.0 * additive * self.sharpness / width.max(1) as f64;
        let mut sums = vec![[0.0; BLOCK]; width + 1];
        on_widest(
            #[inline(always)]
            || {
                for (block, some) in weights.chunks(BLOCK).enumerate() {
                    let ([mut of_joint, single, _], mut weights) =
                        (self.parts(point, others, block), [0.0; BLOCK]);
                    weights[..some.len()].copy_from_slice(some);
                    for i in 0..BLOCK {
                        let (joint, slope) = matern(of_joint[i]);
                        of_joint[i] = (1.0 - additive) * slope;
                        sums[width][i] +=
                            weights[i] * additive * (1.0 - additive) * (single[i] - joint);
                    }
                    for (axis, (&value, &inverse)) in point.iter().zip(&self.inverses).enumerate() {
                        let apart = others.apart(axis, block, value, inverse);
                        for i in 0..BLOCK {
                            let below = 1.0 + self.sharpness * apart[i];
                            sums[axis][i] +=
                                weights[i] * apart[i] * (of_joint[i] + of_single / (below * below));
                        }
                    }
                }
            },
        );
        for (at, sum) in (0..width)
            .chain([width + Extra::Additive as usize])
            .zip(sums)
        {
            slopes[at] += sum.iter().sum::<f64>();
        }
    }
}
