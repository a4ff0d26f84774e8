//! `kubeveil doctor`, `explain` and `tenant describe`.
