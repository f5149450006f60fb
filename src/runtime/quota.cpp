// A container sees all of the machine's cores, but is throttled if it runs on more than its quota.
#include "runtime/quota.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "runtime/abi.h"

namespace plait::runtime {
namespace {

using Path = std::array<char, PATH_MAX>;

/// The two numbers that a file starts with. One that is missing, or is a word like "max", is 0.
std::array<int64_t, 2> numbers_in(const char* folder, const char* name) {
  Path path;
  if (std::snprintf(path.data(), path.size(), "%s/%s", folder, name) >= PATH_MAX) return {};
  std::FILE* file = std::fopen(path.data(), "re");
  if (file == nullptr) return {};
  std::array<char, 64> line{};
  const bool has_line = std::fgets(line.data(), line.size(), file) != nullptr;
  std::fclose(file);
  if (!has_line) return {};
  char* rest = nullptr;
  const int64_t first = std::strtoll(line.data(), &rest, 10);
  return {first, std::strtoll(rest, nullptr, 10)};
}

int32_t quota_of_group(const char* folder) {
  auto [time, period] = numbers_in(folder, "cpu.max");
  if (period == 0) {
    time = numbers_in(folder, "cpu.cfs_quota_us")[0];
    period = numbers_in(folder, "cpu.cfs_period_us")[0];
  }
  if (time <= 0 || period <= 0) return kNoQuota;
  return static_cast<int32_t>(std::clamp<int64_t>(time / period, 1, kNoQuota));
}

/// The tightest quota of a group and its ancestors. A container may have its own group mounted as
/// the root, and then only the last step finds a folder.
int32_t inherited_quota(const char* mounts, const char* controllers, char* group) {
  int32_t quota = kNoQuota;
  for (;;) {
    Path folder;
    std::snprintf(folder.data(), folder.size(), "%s/%s%s", mounts, controllers, group);
    quota = std::min(quota, quota_of_group(folder.data()));
    char* last_slash = std::strrchr(group, '/');
    if (last_slash == nullptr) return quota;
    *last_slash = '\0';
  }
}

int32_t cpus_in_affinity() {
  std::array<cpu_set_t, 16> sets{};  // One set has room for only 1024.
  if (sched_getaffinity(0, sizeof(sets), sets.data()) == 0) {
    return CPU_COUNT_S(sizeof(sets), sets.data());
  }
  return static_cast<int32_t>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
}

}  // namespace

int32_t cpu_quota(const char* membership, const char* mounts) {
  std::FILE* file = std::fopen(membership, "re");
  if (file == nullptr) return kNoQuota;
  int32_t quota = kNoQuota;
  // Lines are "4:cpu,cpuacct:/group" in version 1, whose folders are named for their controllers,
  // and "0::/group" in version 2.
  Path line;
  while (std::fgets(line.data(), line.size(), file) != nullptr) {
    char* rest = line.data();
    strsep(&rest, ":");
    const char* controllers = strsep(&rest, ":");
    char* group = strsep(&rest, "\n");
    if (group != nullptr) quota = std::min(quota, inherited_quota(mounts, controllers, group));
  }
  std::fclose(file);
  return quota;
}

extern "C" int32_t plait_available_threads() {
  return std::min(cpus_in_affinity(), cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}

}  // namespace plait::runtime
