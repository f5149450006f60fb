// How much of the machine this process may use.
#pragma once

#include <cstdint>

namespace plait::runtime {

inline constexpr int32_t kNoQuota = INT32_MAX;

/// The whole CPUs (at least one) that cgroups of either version allow. `membership` is a file like
/// /proc/self/cgroup, and `mounts` a folder like /sys/fs/cgroup.
int32_t cpu_quota(const char* membership, const char* mounts);

}  // namespace plait::runtime
