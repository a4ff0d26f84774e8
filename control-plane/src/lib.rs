//! Finds, starts and supervises a local Kubernetes control plane.
