//! A set of arms, with a bit for each.

#[derive(Debug, Clone, Default)]
pub(crate) struct Bits(Vec<u64>);

impl Bits {
    /// An empty one, for a pool of this size.
    pub fn new(arms: usize) -> Self {
        Self(vec![0; arms.div_ceil(64)])
    }

    pub fn grow(&mut self, arms: usize) {
        self.0.resize(arms.div_ceil(64), 0);
    }

    #[inline]
    pub fn set(&mut self, arm: u32, member: bool) {
        let word = &mut self.0[arm as usize / 64];
        *word = *word & !(1 << (arm % 64)) | u64::from(member) << (arm % 64);
    }

    pub fn add(&mut self, other: &Self) {
        (self.0.iter_mut().zip(&other.0)).for_each(|(own, other)| *own |= other);
    }

    /// Replaces `arms` with the members, in order.
    pub fn list(&self, arms: &mut Vec<u32>) {
        arms.clear();
        for (first, &(mut word)) in (0..).step_by(64).zip(&self.0) {
            arms.extend((0..word.count_ones()).map(|_| {
                let bit = word.trailing_zeros();
                word &= word - 1;
                first + bit
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_lists_what_was_set_and_not_cleared() {
        let (mut bits, mut other, mut arms) = (Bits::new(130), Bits::new(130), vec![7]);
        for (arm, member) in [(129, true), (63, true), (5, true), (5, false), (6, false)] {
            bits.set(arm, member);
        }
        other.set(64, true);
        bits.add(&other);
        bits.list(&mut arms);
        assert_eq!(arms, [63, 64, 129]);
    }
}
