//! The system's allocator, with a count for each thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// About what the system's allocator adds to each block, which in a tree of short strings is a third.
const OVERHEAD: isize = 16;

thread_local! {
    // It has no destructor and is not made on first use, so reading it never allocates or fails.
    static BALANCE: Cell<isize> = const { Cell::new(0) };
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

/// The bytes that this thread has allocated, less those that it has freed.
pub fn balance() -> isize {
    BALANCE.get()
}

fn add(bytes: isize) {
    BALANCE.with(|balance| balance.set(balance.get().wrapping_add(bytes)));
}

// SAFETY: each method hands its arguments to `System` as they are, and returns its answer.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        add((layout.size() as isize).wrapping_add(OVERHEAD));
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        add((layout.size() as isize).wrapping_add(OVERHEAD));
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        add(-(layout.size() as isize) - OVERHEAD);
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        add(size as isize - layout.size() as isize);
        unsafe { System.realloc(block, layout, size) }
    }
}

/// Returns freed memory to the system. glibc would keep it for the thread that last used it, so that
/// large jobs add up even when they run one after another.
pub fn give_back() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and touches only free blocks.
    unsafe {
        libc::malloc_trim(0);
    }
}
