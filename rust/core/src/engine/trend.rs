//! Whether training makes scores worse, as it does when a loss is maximised.

/// A search doubts its direction when the falls are at least this many, plus this many for each
/// rise. The arms that go on were lucky, so noisy curves fall about as often as they rise.
/// `cash-core bench direction` counts the false alarms.
const RULES: [(f64, f64); 2] = [(16.0, 3.0), (20.0, 1.5)];
/// The same for a search that would end before it has that many.
const LAST_RULE: (f64, f64) = (4.0, 12.0);

/// How often an arm's score was lower, and how often higher, than at its rung before.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Trend {
    falls: u32,
    rises: u32,
}

impl Trend {
    #[inline]
    pub fn note(&mut self, before: f64, after: f64) {
        self.falls += u32::from(after < before);
        self.rises += u32::from(after > before);
    }

    #[inline]
    pub fn falls(&self, at_the_end: bool) -> bool {
        let holds = |&(least, each): &(f64, f64)| {
            f64::from(self.falls) >= least + each * f64::from(self.rises)
        };
        RULES.iter().any(holds) || at_the_end && holds(&LAST_RULE)
    }
}
