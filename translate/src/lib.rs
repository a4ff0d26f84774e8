//! Zero-copy rewriting of names in Kubernetes API traffic.
