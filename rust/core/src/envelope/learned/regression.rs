use crate::knob;
use crate::isotonic::isotonic;

#[derive(Debug, Clone, Copy)]
pub(super) struct Point {
    pub score: f64,
    pub trail: f64,
    pub rank: f64,
}

const D: usize = 3;

#[derive(Debug, Clone)]
pub(super) struct Fit {
    centre: [f64; D],
    scale: [f64; D],
    inverse: [[f64; D]; D],
    slope: [f64; D],
    level: f64,
    variance: f64,
    base: f64,
    later: f64,
    pub freedom: f64,
    rise: (f64, f64, f64),
    floor: f64,
    shape: [f64; 8],
    link: Vec<(f64, f64)>,
}

fn quartiles(mut v: Vec<f64>) -> [f64; 3] {
    v.sort_unstable_by(f64::total_cmp);
    let n = v.len() - 1;
    [v[n / 4], (v[n / 2] + v[n.div_ceil(2)]) / 2.0, v[n - n / 4]]
}

impl Fit {
    fn features(&self, p: Point) -> [f64; D] {
        let (low, usual, high) = self.rise;
        let rise = p.score - p.trail;
        let (score, rise) = if rise < low { (p.trail + usual, usual) } else { (p.score, rise.min(high)) };
        let x = [score.max(self.floor), rise, p.rank];
        std::array::from_fn(|i| (x[i] - self.centre[i]) * self.scale[i])
    }

    pub fn new(points: &[Point], targets: &[(f64, f64)], above: Option<&Fit>) -> Self {
        let fence = knob("fence", 3.0);
        let [a, m, b] = quartiles(points.iter().map(|p| p.score - p.trail).collect());
        let [sa, _, sb] = quartiles(points.iter().map(|p| p.score).collect());
        let [ta, _, tb] = quartiles(targets.iter().map(|t| t.0).collect());
        let mut fit = Fit { centre: [0.0; D], scale: [1.0; D], inverse: [[0.0; D]; D], slope: [0.0; D], level: 0.0, variance: 0.0, base: 0.0, later: 0.0, freedom: 1.0,
            rise: (a - fence * (b - a), m, b + fence * (b - a)), floor: sa - knob("sfence", 3.0) * (sb - sa), shape: [1.0; 8], link: vec![] };
        let n = points.len();
        let y: Vec<f64> = targets.iter().map(|t| t.0.max(ta - knob("tfence", 3.0) * (tb - ta))).collect();
        let raw: Vec<[f64; D]> = points.iter().map(|&p| fit.features(p)).collect();
        let mut w = vec![1.0; n];
        let local = knob("local", 0.0);
        let mut sd = [0.0; D];
        for round in 0..if local > 0.0 { 2 } else { 1 } {
            let total: f64 = w.iter().sum();
            for i in 0..D {
                fit.centre[i] = raw.iter().zip(&w).map(|(x, w)| w * x[i]).sum::<f64>() / total;
                sd[i] = (raw.iter().zip(&w).map(|(x, w)| w * (x[i] - fit.centre[i]).powi(2)).sum::<f64>() / total).sqrt();
            }
            let unit = if sd[0] > 0.0 { 1.0 / sd[0] } else { 0.0 };
            fit.scale = [unit, unit, 1.0 / 0.29];
            let x: Vec<[f64; D]> = points.iter().map(|&p| fit.features(p)).collect();
            fit.level = y.iter().zip(&w).map(|(y, w)| y * w).sum::<f64>() / total;
            let ridge = [knob("r0", 0.1), knob("r1", 0.5), knob("r2", 0.5)];
            let prior = [knob("prior", 1.0) * sd[0] * above.map_or(1.0, |f| (f.slope[0] * f.scale[0]).clamp(0.0, 1.0)), 0.0, 0.0];
            let mut g = [[0.0; D]; D];
            let mut r = [0.0; D];
            for i in 0..D {
                g[i][i] = ridge[i];
                r[i] = ridge[i] * prior[i];
                for ((x, y), w) in x.iter().zip(&y).zip(&w) {
                    r[i] += w * x[i] * (y - fit.level);
                    for j in 0..D { g[i][j] += w * x[i] * x[j]; }
                }
            }
            let cof = |i: usize, j: usize| g[(i + 1) % 3][(j + 1) % 3] * g[(i + 2) % 3][(j + 2) % 3] - g[(i + 1) % 3][(j + 2) % 3] * g[(i + 2) % 3][(j + 1) % 3];
            let det: f64 = (0..3).map(|j| g[0][j] * cof(0, j)).sum();
            fit.inverse = std::array::from_fn(|i| std::array::from_fn(|j| cof(i, j) / det));
            fit.slope = std::array::from_fn(|i| (0..D).map(|j| fit.inverse[i][j] * r[j]).sum());
            fit.base = 1.0 / total;
            let mut pred: Vec<f64> = x.iter().map(|x| fit.level + (0..D).map(|i| fit.slope[i] * x[i]).sum::<f64>()).collect();
            let mut order: Vec<usize> = (0..n).collect();
            order.sort_by(|&a, &b| pred[b].total_cmp(&pred[a]));
            let mut used = 1.0 + (0..D).map(|i| 1.0 - ridge[i] * fit.inverse[i][i]).sum::<f64>();
            let per = knob("link", 0.0) as usize;
            fit.link.clear();
            if per > 0 && n >= 3 * per {
                let k = (n / per).min(6);
                let groups: Vec<&[usize]> = (0..k).rev().map(|g| &order[g * n / k..(g + 1) * n / k]).collect();
                let xs: Vec<f64> = groups.iter().map(|g| g.iter().map(|&i| pred[i]).sum::<f64>() / g.len() as f64).collect();
                let ys: Vec<f64> = groups.iter().map(|g| g.iter().map(|&i| y[i]).sum::<f64>() / g.len() as f64).collect();
                let ys = isotonic(&ys, &vec![1.0; k]);
                fit.link = xs.iter().zip(ys).map(|(&x, y)| (x, y - x)).collect();
                for p in &mut pred { *p = fit.linked(*p); }
                used += (k - 2) as f64 * w.iter().sum::<f64>() / n as f64;
            }
            let res: Vec<f64> = (0..n).map(|i| y[i] - pred[i]).collect();
            let dof = (total - used).max(1.0);
            let down = knob("down", 1.0);
            fit.variance = res.iter().zip(&w).map(|(r, w)| w * r * r * if *r < 0.0 { down } else { 2.0 - down }).sum::<f64>() / dof;
            fit.later = targets.iter().zip(&w).map(|(t, w)| w * t.1 * t.1).sum::<f64>() / total * knob("later", 1.0);
            let own = fit.variance * (1.0 + used / total);
            let parts = own * own / dof + above.map_or(0.0, |f| fit.later * fit.later / f.freedom);
            fit.freedom = if parts > 0.0 { (own + fit.later).powi(2) / parts } else { dof };
            fit.freedom = (fit.freedom + knob("dofadd", 0.0)).min(knob("dofcap", 1000.0));
            let shrink = knob("shape", 0.0);
            if shrink > 0.0 && fit.variance > 0.0 {
                let mut s = [shrink; 8];
                let mut c = [shrink; 8];
                let mean = res.iter().zip(&w).map(|(r, w)| w * r * r).sum::<f64>() / total;
                for i in 0..n { let b = (points[i].rank * 8.0) as usize; s[b] += w[i] * res[i] * res[i] / mean; c[b] += w[i]; }
                let v: Vec<f64> = (0..8).map(|b| s[b] / c[b]).collect();
                fit.shape.copy_from_slice(&isotonic(&v, &c));
            }
            if round == 0 {
                let half = local.max(n as f64 * knob("localshare", 0.0));
                for (place, &i) in order.iter().enumerate() {
                    w[i] = 1.0 / (1.0 + (place as f64 / half).powi(4));
                }
            }
        }
        fit
    }

    fn linked(&self, p: f64) -> f64 {
        let Some(first) = self.link.first() else { return p };
        if p <= first.0 { return p + first.1; }
        for w in self.link.windows(2) {
            if p <= w[1].0 { return p + w[0].1 + (w[1].1 - w[0].1) * (p - w[0].0) / (w[1].0 - w[0].0); }
        }
        p + self.link.last().unwrap().1
    }

    #[inline]
    pub fn predict(&self, p: Point) -> (f64, f64) {
        let x = self.features(p);
        let mut mean = self.level;
        let mut leverage = self.base;
        for i in 0..D {
            mean += self.slope[i] * x[i];
            for j in 0..D { leverage += x[i] * self.inverse[i][j] * x[j]; }
        }
        (self.linked(mean), (self.variance * (self.shape[(p.rank * 8.0) as usize] + leverage) + self.later).sqrt())
    }
}
