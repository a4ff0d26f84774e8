//! The gateway's Helm chart.
