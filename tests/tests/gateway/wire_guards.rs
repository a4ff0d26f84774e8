//! Headers and upgrades, before the real API server.
