//! The one error that the engine returns.

use std::fmt;

/// Bad input. The message names the argument and its first bad value.
/// A call that returns one has changed nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What is wrong with the input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A value is out of its range, or has the wrong length.
    InvalidValue,
    /// Each setting is sound, but they do not go together.
    Unsupported,
    /// The search has no such job or arm.
    NotFound,
    /// A job was told another score before.
    Conflict,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, message }
    }

    /// What is wrong.
    ///
    /// ```
    /// use cash_core::{Engine, ErrorKind, Setup};
    ///
    /// let mut engine = Engine::new(Setup::new([1.0, 2.0], vec![1.0, 3.0], 0.1))?;
    /// assert_eq!(engine.tell(&[7], &[0.5], None).unwrap_err().kind(), ErrorKind::NotFound);
    /// # Ok::<(), cash_core::Error>(())
    /// ```
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The result of a call that checks its input.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns an [`Error`] with the formatted message unless the condition holds. Its kind may stand
/// first, and is otherwise `InvalidValue`.
macro_rules! ensure {
    ($kind:ident: $holds:expr, $($message:tt)+) => {
        if $holds {
        } else {
            let kind = $crate::base::error::ErrorKind::$kind;
            return Err($crate::base::error::Error::new(kind, format!($($message)+)));
        }
    };
    ($holds:expr, $($message:tt)+) => {
        $crate::base::error::ensure!(InvalidValue: $holds, $($message)+)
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
    let message = format!("{name} must be {wanted}, got {}{place}", values[at]);
    Err(Error::new(ErrorKind::InvalidValue, message))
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
