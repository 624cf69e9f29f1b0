//! How much one arm's fate says of another's: the covariance of their final scores.
//!
//! ```text
//! k = signal·(columns + curve + line) + unseen·unseen′·near·(part + (1 − part)·alike)
//! ```
//!
//! The first term shrinks with the errors that were seen. The last does not: `unseen` is a share of the
//! arm's distance to the leader, which it may still climb until arms that are `near` it in curve and `alike`
//! in columns have gone on. That is how parking is earned.

use crate::base::vectors::{LANES, Lanes};

/// The most columns that are read at once.
pub(crate) const WIDTH: usize = 12;
/// A point as the kernel reads it, or with [`Lanes`] several. Each pair is (score, last rise).
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Inputs<T = f32> {
    /// In units of the distance over which curves are `near`.
    pub place: [T; 2],
    /// Standardised among the level's samples.
    pub standard: [T; 2],
    /// Ranked among them, which tells good arms apart however bad the worst are.
    pub rank: [T; 2],
    pub unseen: T,
    pub columns: [T; WIDTH],
}

impl Inputs<Lanes> {
    /// All but the columns.
    #[inline(always)]
    pub fn set_curve(&mut self, lane: usize, point: &Inputs) {
        for i in 0..2 {
            self.place[i][lane] = point.place[i];
            self.standard[i][lane] = point.standard[i];
            self.rank[i][lane] = point.rank[i];
        }
        self.unseen[lane] = point.unseen;
    }
}

pub(super) fn blocks(points: impl ExactSizeIterator<Item = Inputs>) -> Vec<Inputs<Lanes>> {
    let mut blocks = vec![Inputs::<Lanes>::default(); points.len().div_ceil(LANES)];
    for (at, point) in points.enumerate() {
        let (block, lane) = (&mut blocks[at / LANES], at % LANES);
        block.set_curve(lane, &point);
        for (column, value) in block.columns.iter_mut().zip(point.columns) {
            column[lane] = value;
        }
    }
    blocks
}

/// How one column enters.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Weighted {
    /// Its place among the pool's columns.
    pub column: usize,
    /// The weights sum to 1.
    pub weight: f32,
    /// The largest squared distance: any two choices are equally far apart.
    pub furthest: f32,
    /// Its weight as a number. Choices have no slope.
    pub sloped: f32,
}

impl Weighted {
    /// The squared distance between two places.
    #[inline(always)]
    pub(super) fn apart(&self, own: f32, other: f32) -> f32 {
        let squared = (own - other) * (own - other);
        if squared < self.furthest {
            squared
        } else {
            self.furthest
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Kernel {
    pub columns: Vec<Weighted>,
    /// How fast the joint effect of the columns, and that of each one alone, change along them.
    pub sharpness: [f32; 2],
    /// The variances of: the joint effect, the single effects, the slopes along the columns, a smooth function of the curve, one
    /// of curve and columns, the slopes in the curve, and the constant.
    pub joint: f32,
    pub single: f32,
    pub slopes: f32,
    pub curve: f32,
    pub both: f32,
    pub line: f32,
    pub constant: f32,
    /// How fast that smooth function changes with the ranks.
    pub curve_sharpness: [f32; 2],
    /// The `part` of the formula.
    pub shared: f32,
}

/// The rational quadratic (1 + d²/16)^−8: close to exp(−d²/2), and much cheaper.
#[inline(always)]
fn bell(squared: f32) -> f32 {
    let root = 16.0 / (16.0 + squared);
    let square = root * root;
    (square * square) * (square * square)
}

impl Kernel {
    #[inline(always)]
    pub fn across(&self, x: &Inputs, block: &Inputs<Lanes>) -> Lanes {
        let [mut apart, mut single, mut slopes] = [[0.0; LANES]; 3];
        for ((column, own), others) in self.columns.iter().zip(&x.columns).zip(&block.columns) {
            let sloped = column.sloped * own;
            for i in 0..LANES {
                slopes[i] += sloped * others[i];
                let squared = column.apart(*own, others[i]);
                apart[i] += column.weight * squared;
                single[i] += column.weight / (1.0 + self.sharpness[1] * squared);
            }
        }
        let mut covariance = [0.0; LANES];
        for i in 0..LANES {
            let (mut by_place, mut by_rank, mut line) = (0.0, 0.0, 0.0);
            for k in 0..2 {
                let (place, rank) = (x.place[k] - block.place[k][i], x.rank[k] - block.rank[k][i]);
                by_place += place * place;
                by_rank += self.curve_sharpness[k] * rank * rank;
                line += x.standard[k] * block.standard[k][i] + x.rank[k] * block.rank[k][i];
            }
            let alike = bell(self.sharpness[0] * apart[i]);
            let kin = self.shared + (1.0 - self.shared) * alike;
            covariance[i] = self.joint * alike
                + self.single * single[i]
                + self.slopes * slopes[i]
                + (self.curve + self.both * alike) * bell(by_rank)
                + self.line * line
                + self.constant
                + x.unseen * block.unseen[i] * bell(by_place) * kin;
        }
        covariance
    }

    /// Each point's covariance with itself.
    #[inline(always)]
    pub fn own(&self, block: &Inputs<Lanes>) -> Lanes {
        let single = self.single * f32::from(!self.columns.is_empty());
        let mut own = [self.joint + single + self.curve + self.both + self.constant; LANES];
        let mut add = |weight: f32, values: &Lanes| {
            for (own, value) in own.iter_mut().zip(values) {
                *own += weight * value * value;
            }
        };
        for (column, places) in self.columns.iter().zip(&block.columns) {
            add(self.slopes * column.sloped, places);
        }
        for k in 0..2 {
            add(self.line, &block.standard[k]);
            add(self.line, &block.rank[k]);
        }
        add(1.0, &block.unseen);
        own
    }
}
