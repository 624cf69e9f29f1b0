//! Vector instructions, chosen at run time so that one wheel serves every processor.

use pulp::Arch;

/// The widest that this processor has.
#[inline]
pub(crate) fn widest() -> Arch {
    match cfg!(feature = "baseline") {
        true => Arch::Scalar,
        false => Arch::new(),
    }
}
