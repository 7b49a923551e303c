//! The tui, through the binary.
