//! The binary's allocator on glibc, which keeps some freed blocks of every small size for each
//! thread. Scattered over the heap, they stop its gaps from merging. Fewer sizes keep fewer.

use std::alloc::{GlobalAlloc, Layout, System};

/// The largest block that glibc keeps for a thread, and what it adds to each.
const KEPT_BYTES_MAX: usize = 1032;
const HEADER_BYTES: usize = 8;

struct FewSizes;

#[global_allocator]
static ALLOCATOR: FewSizes = FewSizes;

fn rounded(bytes: usize) -> usize {
    match bytes {
        ..=KEPT_BYTES_MAX => {
            ((bytes + HEADER_BYTES).next_power_of_two() - HEADER_BYTES).min(KEPT_BYTES_MAX + 1)
        }
        _ => bytes,
    }
}

fn roomier(layout: Layout) -> Layout {
    Layout::from_size_align(rounded(layout.size()), layout.align()).unwrap_or(layout)
}

// SAFETY: every call goes to `System` with the caller's alignment and a size that is no smaller,
// and one size always rounds the same way, so a block is freed with the layout that made it.
unsafe impl GlobalAlloc for FewSizes {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc(roomier(layout)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(roomier(layout)) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, roomier(layout)) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.realloc(block, roomier(layout), rounded(bytes)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_never_too_small_and_small_ones_have_few_sizes() {
        assert!(
            (1..4 * KEPT_BYTES_MAX).all(|bytes| (bytes..=2 * bytes + 8).contains(&rounded(bytes)))
        );
        let mut sizes: Vec<_> = (1..=KEPT_BYTES_MAX).map(rounded).collect();
        sizes.dedup();
        assert_eq!(sizes, [8, 24, 56, 120, 248, 504, 1016, 1033]);
    }
}
