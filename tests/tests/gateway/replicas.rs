//! Several gateways on one host.
