//! Tests of the `rpi` binary, against a scripted model server.

#![cfg(unix)]

mod acp;
mod children;
mod compaction;
mod credentials;
mod doctor;
mod install;
mod interchange;
mod jobs;
mod mcp;
mod modes;
mod plugins;
mod providers;
mod real_server;
mod remote;
mod resources;
mod rpc;
mod sandbox;
mod sessions;
mod support;
mod tools;
mod tree;
mod tui;
mod undo;
