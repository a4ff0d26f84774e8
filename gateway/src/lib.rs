//! A gateway that gives each tenant its own view of one Kubernetes cluster.
