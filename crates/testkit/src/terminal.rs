//! A program on an emulated terminal.
