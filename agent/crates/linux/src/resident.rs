//! Lets go of memory that is no longer needed.
#![expect(unsafe_code, reason = "C functions and linker symbols with no wrapper")]

use nix::libc;
use std::time::Duration;

const TRIM_EVERY: Duration = Duration::from_secs(30);

/// Call it once the process has started.
pub fn settle() {
    return_free_memory();
    unmap_code();
}

/// glibc keeps the free pages between blocks in use, so each thread's heap would stay at its peak.
/// A trim holds each heap's lock in turn, so its thread has the caller's priority, and is not the caller.
pub fn keep_trim() -> std::io::Result<()> {
    let trim = || {
        loop {
            std::thread::sleep(TRIM_EVERY);
            return_free_memory();
        }
    };
    crate::priority::lend(|| std::thread::Builder::new().name("trim".into()).spawn(trim)).map(drop)
}

/// Parsing the kernel's BTF takes tens of megabytes, which glibc would otherwise keep. Freeing such
/// blocks also raises two thresholds, so that each thread would keep as much ever after (`mallopt(3)`).
fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: they take numbers, and touch only memory that is free.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 10);
        libc::malloc_trim(0);
    }
}

/// The kernel maps 64 KiB or more around each page of code that is run, so a start leaves most of
/// the executable resident. After this it is plain page cache, and what is still used comes back.
fn unmap_code() {
    unsafe extern "C" {
        /// The linker puts these around the headers and the code, before all that is writable (`end(3)`).
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    // SAFETY: these pages are never written, so the file gives the same bytes again.
    unsafe {
        libc::madvise(start.cast_mut().cast(), end.addr() - start.addr(), libc::MADV_DONTNEED)
    };
}
