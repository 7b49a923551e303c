//! The tools, through the binary.
