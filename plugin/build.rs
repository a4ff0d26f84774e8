//! Generates the gRPC services.

fn main() {}
