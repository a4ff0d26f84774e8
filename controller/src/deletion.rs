//! Deleting an object, and waiting until it is gone.
