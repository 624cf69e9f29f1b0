//! The one error that the engine returns.

use std::fmt;

/// Bad input. The message names the argument and its first bad value.
/// A call that returns one has changed nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(pub(crate) String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// The result of a call that checks its input.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns an [`Error`] with the formatted message unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if $holds {
        } else {
            return Err($crate::error::Error(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// Checks that every value `is` what `wanted` describes.
pub(crate) fn ensure_each(
    name: &str,
    values: &[f64],
    wanted: &str,
    is: impl Fn(f64) -> bool,
) -> Result<()> {
    // A sum has no early exit, so the usual case vectorises.
    if values
        .iter()
        .map(|&value| u64::from(!is(value)))
        .sum::<u64>()
        == 0
    {
        return Ok(());
    }
    let at = values.iter().position(|&value| !is(value)).unwrap_or(0);
    let place = match values.len() {
        1 => String::new(),
        _ => format!(" at position {at}"),
    };
    Err(Error(format!(
        "{name} must be {wanted}, got {}{place}",
        values[at]
    )))
}

pub(crate) fn ensure_positive(name: &str, values: &[f64]) -> Result<()> {
    ensure_each(name, values, "positive and finite", |v| {
        (v > 0.0) & (v != f64::INFINITY)
    })
}

pub(crate) fn ensure_non_negative(name: &str, values: &[f64]) -> Result<()> {
    ensure_each(name, values, "finite and not negative", |v| {
        (v >= 0.0) & (v != f64::INFINITY)
    })
}
