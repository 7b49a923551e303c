//! Test support: a strict scripted model server and an emulated terminal.

pub mod terminal;
