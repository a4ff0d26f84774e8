//! Deleting, and waiting until it is gone.
