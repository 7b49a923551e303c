//! Built-in tools, file access, processes and the sandbox.
