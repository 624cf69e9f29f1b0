//! All that a certificate rests on: the bounds, the leader, the audit and the stop rule.

pub(crate) mod audit;
pub(crate) mod bounds;
mod changes;
mod clock;
mod lead;
mod risk;
pub(crate) mod state;
pub(crate) mod stop;
#[cfg(test)]
mod tests;
