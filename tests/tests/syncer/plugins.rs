//! Plugins, in Rust and in Python.
