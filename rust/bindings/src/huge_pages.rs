//! Asks Linux to back large arrays with huge pages, as NumPy does. First touching the arrays of a
//! million arms otherwise takes tens of thousands of page faults.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;

struct Advised;

#[global_allocator]
static ALLOCATOR: Advised = Advised;

fn advise(block: *mut u8, size: usize) -> *mut u8 {
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        // Advice on part of a mapping splits it, and a split one cannot grow in place.
        let before = block.addr() % 4096;
        // SAFETY: the pages hold this block, and the advice changes none of their contents. If it
        // is refused, the block is merely slower.
        unsafe {
            let page = block.wrapping_sub(before);
            libc::madvise(page.cast(), size + before, libc::MADV_HUGEPAGE)
        };
    }
    block
}

// SAFETY: every call goes to `System` with its arguments unchanged.
unsafe impl GlobalAlloc for Advised {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advise(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
