#include "base/os/extents.h"

#include "support.h"

namespace airlock::test {
namespace {

Extents some_extents() {
  Extents extents(*rc::gen::inRange<size_t>(0, 8));
  for (Extent& extent : extents)
    extent = {*rc::gen::inRange<uint64_t>(0, 60), *rc::gen::inRange<uint64_t>(0, 20)};
  return extents;
}

int times_covered(const Extents& extents, uint64_t byte) {
  return static_cast<int>(std::ranges::count_if(
      extents, [&](const Extent& each) { return each.offset <= byte && byte < each.end(); }));
}

TEST(Extents, WithoutKeepsExactlyTheBytesThatAreNotRemoved) {
  check_property([] {
    const Extents all = some_extents();
    const Extents removed = some_extents();
    const Extents rest = without(all, removed);
    for (uint64_t byte = 0; byte < 80; ++byte)
      RC_ASSERT(times_covered(rest, byte) ==
                (times_covered(all, byte) > 0 && times_covered(removed, byte) == 0 ? 1 : 0));
  });
}

}  // namespace
}  // namespace airlock::test
