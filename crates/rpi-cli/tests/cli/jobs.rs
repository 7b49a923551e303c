//! The jobs, through the binary.
