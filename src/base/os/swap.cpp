#include "base/os/swap.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "base/error.h"

namespace airlock {

void keep_memory_out_of_swap() {
  struct sysinfo host{};
  check(::sysinfo(&host), "ask whether the host has swap");
  if (host.totalswap == 0) return;
  const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
  ::setrlimit(RLIMIT_MEMLOCK, &unlimited);
  lock_memory_if_unlimited();
}

void lock_memory_if_unlimited() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY)
    check(::mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT), "lock memory");
}

}  // namespace airlock
