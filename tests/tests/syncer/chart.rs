//! The syncer's Helm chart.
