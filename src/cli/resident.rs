//! Keeping code that is not in use out of the resident set. It frees no physical memory, but the
//! limit on RSS does not hold without it; `docs/performance.md` has the figures.

use std::ops::Range;

/// As much as Linux maps around a page anyway.
#[cfg(target_os = "linux")]
const CODE_PIECE_BYTES: usize = 64 * 1024;

/// The pages that only mirror a file. Without Linux's `/proc` there are none.
pub struct Code(Vec<Range<usize>>);

impl Code {
    pub fn find() -> Self {
        Self(unchanged_file_pages(&std::fs::read_to_string("/proc/self/smaps").unwrap_or_default()))
    }

    /// The code that reads flags, YAML and certificates runs once. This unmaps all, and what is
    /// still in use comes back from the page cache.
    pub fn release(&self) {
        for pages in &self.0 {
            // SAFETY: the range is a read-only mapping of the program or its libraries, which stay
            // loaded, and has no page of its own. So each read gives what it gave before.
            unsafe { libc::madvise(pages.start as *mut _, pages.len(), libc::MADV_DONTNEED) };
        }
    }

    /// Linux maps all of a run of pages that it has cached together, up to 2 MiB, unless a mapping
    /// ends first. This cuts the mappings into pieces, so that resident memory is the code in use,
    /// and does not depend on how the file came to be cached.
    pub fn map_in_pieces(&self) {
        #[cfg(target_os = "linux")]
        for pages in &self.0 {
            let first = pages.start.next_multiple_of(CODE_PIECE_BYTES);
            for start in (first..pages.end).step_by(2 * CODE_PIECE_BYTES) {
                let bytes = CODE_PIECE_BYTES.min(pages.end - start);
                // SAFETY: the advice only sets a flag, which keeps this piece apart from its neighbours.
                unsafe { libc::madvise(start as *mut _, bytes, libc::MADV_DONTDUMP) };
            }
        }
    }
}

fn unchanged_file_pages(smaps: &str) -> Vec<Range<usize>> {
    let (mut found, mut mapping) = (Vec::new(), None);
    for line in smaps.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [range, "r--p" | "r-xp", _, _, inode, ..] if inode != "0" => mapping = addresses(range),
            // The loader has relocated it, or a debugger has set a breakpoint.
            ["Anonymous:" | "Swap:", kib, _] if kib != "0" => mapping = None,
            ["VmFlags:", ..] => found.extend(mapping.take()),
            _ => {}
        }
    }
    found
}

fn addresses(range: &str) -> Option<Range<usize>> {
    let (start, end) = range.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_file_can_give_back_is_released() {
        let smaps = [
            ("1000-2000 r--p 0 fe:00 7 /a b/bothy", 0, 0),
            ("2000-3000 r-xp 0 fe:00 7 /a b/bothy", 0, 0),
            ("3000-4000 r--p 0 fe:00 7 /a b/bothy", 4, 0),
            ("4000-5000 r--p 0 fe:00 7 /a b/bothy", 0, 4),
            ("5000-6000 rw-p 0 fe:00 7 /a b/bothy", 0, 0),
            ("6000-7000 r-xp 0 00:00 0 [vdso]", 0, 0),
        ]
        .map(|(head, own, swapped)| {
            format!("{head}\nAnonymous: {own} kB\nSwap: {swapped} kB\nVmFlags: rd mr mw me\n")
        });
        assert_eq!(unchanged_file_pages(&smaps.concat()), [0x1000..0x2000, 0x2000..0x3000]);
    }
}
