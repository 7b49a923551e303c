//! What makes the executable cheaper to start with glibc. It affects the whole process, so it is no part of the library.

#![allow(unsafe_code)]

/// A thread's heap otherwise grows by a system call for each page. Pages that are never touched cost nothing.
pub fn grow_heaps_in_large_steps() {
    // SAFETY: it only sets a parameter, and no other thread has started.
    unsafe { libc::mallopt(libc::M_TOP_PAD, 4 << 20) };
}

// A plugin that calls `pow` still gets glibc's.
std::arch::global_asm!(".hidden pow");

/// All that rpi needs of the maths library, which would take 0.1 ms and 0.4 MiB to load.
// SAFETY: it has the C function's signature, and no caller in rpi reads `errno` after it.
#[unsafe(no_mangle)]
extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}
