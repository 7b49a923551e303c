//! The sandbox, through the binary.
