//! A configuration file that changes under a running gateway.
