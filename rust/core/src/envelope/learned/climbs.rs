//! What one rung is fitted on: arms that climbed from it, in this search or in an earlier one.

use super::regression::Point;
use crate::base::levels::Levels;
use crate::config::curve::Curve;
use crate::store::capacity::Capacity;

/// The most climbs that one rung keeps, as a uniform sample of all that it saw.
const KEPT: usize = 512;
/// The weight of older rungs in an arm's trail.
const MEMORY: f64 = 0.3;

/// One arm's scores at two stops in a row.
#[derive(Debug, Clone, Copy)]
pub(super) struct Climb {
    /// Earlier curves are numbered down from `u32::MAX`.
    pub arm: u32,
    pub from: Point,
    pub to: Point,
}

pub(super) fn trail_after(point: Point) -> f64 {
    point.score + MEMORY * (point.trail - point.score)
}

/// The curve's point at each of its rungs.
pub(super) fn points(curve: &Curve, capacity: &Capacity) -> Vec<(u8, Point)> {
    let rank = capacity.rank_at(&curve.capacity);
    let mut trail = curve.stops[0].score;
    let points = curve.stops.iter().map(|stop| {
        let score = stop.score;
        let point = Point { score, trail, rank };
        trail = trail_after(point);
        (stop.rung, point)
    });
    points.collect()
}

#[derive(Debug, Clone, Default)]
pub(super) struct Climbs {
    own: Vec<Climb>,
    /// From an earlier search. They fill the room that this one's leave.
    borrowed: Vec<Climb>,
    pub seen: usize,
}

impl Climbs {
    pub fn iter(&self) -> impl Iterator<Item = &Climb> + Clone {
        self.own.iter().chain(&self.borrowed).take(KEPT)
    }

    pub fn add(&mut self, climb: Climb, rng: &mut fastrand::Rng) {
        self.seen += 1;
        if self.own.len() < KEPT {
            self.own.push(climb);
        } else if let Some(slot) = self.own.get_mut(rng.u64(..self.seen as u64) as usize) {
            *slot = climb;
        }
    }

    pub fn borrow(&mut self, climb: Climb) {
        self.borrowed.push(climb);
    }

    /// Ranks this search's climbs anew. The borrowed ones are dropped, to be borrowed again.
    pub fn rank(&mut self, levels: &Levels) {
        self.borrowed.clear();
        for climb in &mut self.own {
            let rank = levels.rank(climb.arm);
            (climb.from.rank, climb.to.rank) = (rank, rank);
        }
    }

    /// The starting point with the median score.
    pub fn middling(&self) -> Option<Point> {
        let mut points: Vec<Point> = self.iter().map(|climb| climb.from).collect();
        points.sort_unstable_by(|a, b| a.score.total_cmp(&b.score));
        points.get(points.len() / 2).copied()
    }

    /// Each climb's features and rise, less what its starting score accounts for in each: poor arms
    /// rise most whatever their size.
    pub fn surprises(&self, features: impl Fn(u32) -> Vec<f64>) -> Vec<(Vec<f64>, f64)> {
        let mut rows: Vec<(Vec<f64>, f64)> = (self.iter())
            .map(|climb| (features(climb.arm), climb.to.score - climb.from.score))
            .collect();
        let starts: Vec<f64> = self.iter().map(|climb| climb.from.score).collect();
        for at in 0..rows.first().map_or(0, |row| row.0.len()) {
            detrend(rows.iter_mut().map(|row| &mut row.0[at]).collect(), &starts);
        }
        detrend(rows.iter_mut().map(|row| &mut row.1).collect(), &starts);
        rows
    }
}

/// Takes the least-squares line in `xs` out of `values`.
fn detrend(values: Vec<&mut f64>, xs: &[f64]) {
    let count = xs.len() as f64;
    let centre = xs.iter().sum::<f64>() / count;
    let level = values.iter().map(|value| **value).sum::<f64>() / count;
    let along: f64 = (values.iter().zip(xs))
        .map(|(v, x)| **v * (x - centre))
        .sum();
    let spread: f64 = xs.iter().map(|x| (x - centre).powi(2)).sum();
    let slope = if spread > 0.0 { along / spread } else { 0.0 };
    for (value, x) in values.into_iter().zip(xs) {
        *value -= level + slope * (x - centre);
    }
}
