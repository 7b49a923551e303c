//! Tests of the `rpi` binary, against a scripted model server.

#![cfg(unix)]

mod credentials;
mod jobs;
mod modes;
mod providers;
mod sandbox;
mod sessions;
mod support;
mod tools;
mod tui;
mod undo;
