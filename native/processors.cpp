#include "processors.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <string>

namespace headrace {
namespace {

// Reads up to two numbers from a file. Those that it lacks stay as they are.
void read_numbers(const std::string& path, long* first, long* second) {
  if (FILE* file = std::fopen(path.c_str(), "r")) {
    if (std::fscanf(file, "%ld", first) == 1 && second && std::fscanf(file, "%ld", second) != 1) {
      *second = 0;
    }
    std::fclose(file);
  }
}

long quota_of(const std::string& folder) {
  long quota = 0, period = 0;
  read_numbers(folder + "/cpu.max", &quota, &period);
  read_numbers(folder + "/cpu.cfs_quota_us", &quota, nullptr);
  read_numbers(folder + "/cpu.cfs_period_us", &period, nullptr);
  return quota > 0 && period > 0 ? (quota + period - 1) / period : LONG_MAX;
}

// The tightest quota of this process's control group and its ancestors.
long container_quota() {
  const std::string root = "/sys/fs/cgroup";
  long quota = std::min(quota_of(root), quota_of(root + "/cpu"));
  FILE* file = std::fopen("/proc/self/cgroup", "r");
  if (!file) return quota;
  char line[1024];
  while (std::fgets(line, sizeof line, file)) {
    std::string group = line;
    if (group.rfind("0::/", 0) != 0) continue;
    group = group.substr(3, group.find('\n') - 3);
    for (; group.size() > 1; group.erase(group.rfind('/'))) {
      quota = std::min(quota, quota_of(root + group));
    }
  }
  std::fclose(file);
  return quota;
}

}  // namespace

int available_processors() {
  long count = sysconf(_SC_NPROCESSORS_ONLN);
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::max(1L, std::min(count, container_quota())));
}

}  // namespace headrace
