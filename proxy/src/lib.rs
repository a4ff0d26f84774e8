//! An embeddable TLS reverse proxy for the Kubernetes API.
