//! The rpi coding agent.
