//! Some arms of the pool, or all of them.

use std::ops::Range;

#[derive(Debug, Clone)]
pub(crate) struct Listed<'a> {
    list: Option<&'a [u32]>,
    places: Range<u32>,
}

impl<'a> Listed<'a> {
    /// Without a `list`, all of this many `arms`.
    #[inline]
    pub fn new(list: Option<&'a [u32]>, arms: usize) -> Self {
        Self {
            list,
            places: 0..list.map_or(arms, <[u32]>::len) as u32,
        }
    }

    #[inline]
    pub fn at(&self, place: usize) -> u32 {
        self.list.map_or(place as u32, |list| list[place])
    }
}

impl Iterator for Listed<'_> {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        let place = self.places.next()?;
        Some(self.at(place as usize))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.places.size_hint()
    }
}

impl ExactSizeIterator for Listed<'_> {}
