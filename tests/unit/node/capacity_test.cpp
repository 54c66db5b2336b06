#include "node/capacity.h"

#include "support.h"

namespace airlock::test {
namespace {

TEST(Capacity, RefusesWhatTheHostCannotGive) {
  const auto verdict = [](MachineSize size, uint64_t free_disk) {
    return error_of([&] { node::Capacity{2, 4096, free_disk}.require_room_for(size); });
  };
  EXPECT_EQ(verdict({2, 4096, 8192}, 1000), "(no error)");
  EXPECT_EQ(verdict({3, 512, 512}, 1000), "cannot give 3 CPUs: this host can give 2");
  EXPECT_EQ(verdict({1, 4097, 512}, 1000), "cannot give 4.0G of memory: this host has 4G");
  EXPECT_THAT(verdict({1, 512, 9000}, 1000), HasSubstr("has 1000M free"));
  EXPECT_THAT(verdict({1, 512, 64}, 100), HasSubstr("only 100M free"));
}

}  // namespace
}  // namespace airlock::test
