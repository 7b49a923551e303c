//! The undo, through the binary.
