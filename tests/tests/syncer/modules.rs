//! Modules that are switched on and off while the syncer runs.
