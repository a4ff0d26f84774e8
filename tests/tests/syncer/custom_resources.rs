//! Custom resources that the configuration names.
