//! The covariance of two observations, each of a run at a point x, with a part l of its training to come.
//!
//! ```text
//! k = s(l)·s(l′)·( k_x·(settings + both·k_l) + [same run]·(own + own_curve·k_l) + curve·k_l ) + 1 + noise
//! ```
//!
//! k_x mixes a Matérn 5/2 of all settings with a sum of rational quadratics of each alone, and a line. k_l is
//! a Matérn 3/2 of the lag, and s(l) = tilt^l lets early scores vary less than final ones.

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
/// Two choices are as far apart as two numbers at this squared distance.
const BETWEEN_CHOICES: f64 = 0.25;

/// Points, by axis. A number lies in 0..1, and a choice is its place in a list. NaN is a setting that
/// the point lacks.
#[derive(Debug, Clone, Default)]
pub(crate) struct Points {
    /// For each axis, whether it holds choices.
    choices: Vec<bool>,
    columns: Vec<Vec<f64>>,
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
            column.push(present(value, choice));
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
        self.columns.iter().map(|column| column[at]).collect()
    }

    /// The squared distance of each of these along an axis from a value, over this squared length.
    #[inline]
    fn apart(&self, axis: usize, value: f64, inverse: f64) -> impl Iterator<Item = f64> {
        let choice = self.choices[axis];
        let (own, most) = (
            present(value, choice),
            if choice { BETWEEN_CHOICES } else { f64::MAX },
        );
        let squared = move |other: &f64| (own - other) * (own - other);
        (self.columns[axis].iter().map(squared))
            .map(move |own| inverse * if own < most { own } else { most })
    }
}

#[inline]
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

/// The parts of k_x between one point and many.
pub(super) struct Parts {
    pub squared: Vec<f64>,
    pub single: Vec<f64>,
    pub line: Vec<f64>,
}

#[inline]
fn matern(squared: f64) -> (f64, f64) {
    let root = (5.0 * squared).sqrt();
    let decay = (-root).exp();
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
        let (near, scale) = (
            (1.0 + root) * (-root).exp(),
            self.get(Extra::Tilt).powf(lag + other),
        );
        [
            scale * (self.get(Extra::Settings) + self.get(Extra::Both) * near),
            scale * (self.get(Extra::Own) + self.get(Extra::OwnCurve) * near),
            self.get(Extra::Curve) * near + 1.0,
        ]
    }

    fn parts(&self, point: &[f64], others: &Points) -> Parts {
        let [mut squared, mut single, mut line] = [(); 3].map(|_| vec![0.0; others.len()]);
        let share = 1.0 / point.len().max(1) as f64;
        for (axis, (&value, &inverse)) in point.iter().zip(&self.inverses).enumerate() {
            let sums = squared.iter_mut().zip(&mut single);
            for ((squared, single), own) in sums.zip(others.apart(axis, value, inverse)) {
                *squared += own;
                *single += share / (1.0 + self.sharpness * own);
            }
            if self.linear > 0.0 && !others.choices[axis] {
                let slope = self.linear * (present(value, false) - 0.5);
                for (line, other) in line.iter_mut().zip(&others.columns[axis]) {
                    *line += slope * (other - 0.5);
                }
            }
        }
        Parts {
            squared,
            single,
            line,
        }
    }

    /// Fills `out` with k_x between a point and each of the `others`.
    pub fn across(&self, point: &[f64], others: &Points, out: &mut [f64]) {
        let (parts, additive) = (self.parts(point, others), self.additive());
        for (at, out) in out.iter_mut().enumerate() {
            let joint = matern(parts.squared[at]).0;
            *out = joint + additive * (parts.single[at] - joint) + parts.line[at];
        }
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
        let (parts, additive) = (self.parts(point, others), self.additive());
        let (mut of_joint, width) = (Vec::with_capacity(weights.len()), point.len());
        for (at, weight) in weights.iter().enumerate() {
            let (joint, slope) = matern(parts.squared[at]);
            of_joint.push(weight * (1.0 - additive) * slope);
            slopes[width + Extra::Additive as usize] +=
                weight * additive * (1.0 - additive) * (parts.single[at] - joint);
        }
        let of_single = 2.0 * additive * self.sharpness / width.max(1) as f64;
        for (axis, (&value, &inverse)) in point.iter().zip(&self.inverses).enumerate() {
            let each = others
                .apart(axis, value, inverse)
                .zip(&of_joint)
                .zip(weights);
            let slope = |((own, joint), weight): ((f64, &f64), &f64)| {
                own * (joint + weight * of_single / (1.0 + self.sharpness * own).powi(2))
            };
            slopes[axis] += each.map(slope).sum::<f64>();
        }
    }
}
