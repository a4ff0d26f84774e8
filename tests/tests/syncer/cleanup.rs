//! `kubeveil-syncer cleanup`.
