//! How much of the process's memory tenants' requests may take.

use std::fs;

use kubeveil_proxy::MemoryPool;

/// A container sees its own cgroup at the root, in either version.
const LIMIT_FILES: [&str; 2] = [
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
];
/// With no limit, the node's memory is at stake, so the gateway keeps to this.
const ASSUMED_LIMIT: usize = 2 << 30;
/// Version 1 spells "no limit" as a huge number.
const NO_LIMIT: usize = usize::MAX >> 2;

/// Half of the limit. The rest is for the program, its caches, long conversions and the allocator's
/// waste.
pub(super) fn pool(given_limit: Option<usize>) -> MemoryPool {
    let read = |path: &&str| fs::read_to_string(path).ok()?.trim().parse().ok();
    let found = || {
        LIMIT_FILES
            .iter()
            .find_map(read)
            .filter(|limit| *limit < NO_LIMIT)
    };
    let limit = given_limit.or_else(found).unwrap_or(ASSUMED_LIMIT);
    tracing::info!(mebibytes = limit >> 20, "keeping within a memory limit");
    MemoryPool::new(limit / 2)
}
