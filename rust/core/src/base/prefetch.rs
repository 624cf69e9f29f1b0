//! A hint that memory will soon be read.

/// How many arms ahead a pass over them fetches: enough to hide a wait for main memory.
pub(crate) const LOOK_AHEAD: usize = 32;

/// Starts loading `value` into cache. Arms come up in the order of their bounds, which is random
/// in memory, so without this a large pool spends most of each step waiting.
#[inline]
pub(crate) fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of every x86-64 processor, and a prefetch reads and writes nothing.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
