//! What seeds say of a mean, and how δ is shared out.

pub(crate) mod ledger;
pub(crate) mod noise;
pub(crate) mod pairs;
pub(crate) mod radius;
pub(crate) mod round_seeds;
pub(crate) mod tally;
