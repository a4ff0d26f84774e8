//! The plugin protocol of kubeveil's syncer.

#![forbid(unsafe_code)]
