//! Forecasts that many arms share. Where the forecast reads one column at most, an arm that has not
//! got past the first stop is a cell of a small grid, and a million of them take few forecasts.

use std::sync::OnceLock;

/// Codes of the column go this many to a cell.
pub(super) const CODES_PER_CELL: u8 = 8;
const COLUMN_CELLS: usize = 256 / CODES_PER_CELL as usize;
/// A score's cell is the leading bits of 1 + its gap in units: 64 cells for each doubling.
const SHIFT: u32 = 17;
const SCORE_CELLS: usize = 10 * 64;

#[derive(Debug, Clone, Copy)]
pub(super) struct Cell {
    /// 0 for an arm that has not run.
    score: usize,
    column: usize,
}

impl Cell {
    /// `gap` is how many units the arm's score is behind. `None` if that is off the grid.
    #[inline]
    pub fn new(gap: Option<f32>, code: u8) -> Option<Self> {
        let bits =
            |gap: f32| ((1.0 + gap).to_bits().wrapping_sub(1f32.to_bits()) >> SHIFT) as usize;
        let score = gap.map_or(0, |gap| bits(gap) + 1);
        (score <= SCORE_CELLS).then_some(Self {
            score,
            column: (code / CODES_PER_CELL).into(),
        })
    }

    /// The least gap in the cell, which errs hopeful.
    pub fn gap(self) -> Option<f32> {
        let steps = self.score.checked_sub(1)? as u32;
        Some(f32::from_bits(1f32.to_bits() + (steps << SHIFT)) - 1.0)
    }

    /// The code in the middle of the cell.
    pub fn code(self) -> u8 {
        self.column as u8 * CODES_PER_CELL + CODES_PER_CELL / 2
    }
}

#[derive(Debug)]
pub(super) struct Memo<T>(Vec<OnceLock<T>>);

impl<T: Copy> Memo<T> {
    pub fn new() -> Self {
        Self(
            (0..(SCORE_CELLS + 1) * COLUMN_CELLS)
                .map(|_| OnceLock::new())
                .collect(),
        )
    }

    #[inline]
    pub fn get(&self, cell: Cell, make: impl FnOnce() -> T) -> T {
        *self.0[cell.score * COLUMN_CELLS + cell.column].get_or_init(make)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stands_for_a_score_that_is_a_little_better() {
        for gap in [0.0, 0.3, 7.0, 900.0] {
            let least = Cell::new(Some(gap), 0).unwrap().gap().unwrap();
            assert!(least <= gap && 1.0 + gap < 1.016 * (1.0 + least));
        }
        assert!(
            [-0.1, 2000.0, f32::NAN]
                .iter()
                .all(|&gap| Cell::new(Some(gap), 0).is_none())
        );
    }
}
