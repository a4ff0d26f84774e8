//! Plugins, which run beside the syncer and speak gRPC to it.
