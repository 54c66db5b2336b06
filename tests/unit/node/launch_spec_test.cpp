#include "node/launch_spec.h"

#include "base/os/arch.h"
#include "support.h"

namespace airlock::test {
namespace {

using node::cpu_mismatch;

TEST(CpuMismatch, NeedsTheSameModelAndEveryInstruction) {
  EXPECT_FALSE(
      cpu_mismatch({.cpu = "Xeon", .cpu_features = arch::cpu_features()}, "Xeon", arch::cpu_features()));
  EXPECT_FALSE(cpu_mismatch({.cpu = "Xeon", .cpu_features = {1, 2}}, "Xeon", {3, 2, 7}));
  EXPECT_TRUE(cpu_mismatch({.cpu = "Xeon", .cpu_features = {1, 2}}, "Xeon", {1, 1}));
  EXPECT_TRUE(cpu_mismatch({.cpu = "Xeon", .cpu_features = {1, 2}}, "Xeon", {1}));
  EXPECT_TRUE(cpu_mismatch({.cpu = "Xeon"}, "EPYC", {1}));
  EXPECT_FALSE(cpu_mismatch({.cpu = "Xeon", .cpu_identity = "6/85"}, "Xeon (renamed)", {1}, "6/85"));
  EXPECT_TRUE(cpu_mismatch({.cpu = "Xeon", .cpu_identity = "6/85"}, "Xeon", {1}, "6/106"));
}

TEST(CpuMismatch, AManifestWithoutFeaturesGoesByTheModelIfItHasOne) {
  EXPECT_FALSE(cpu_mismatch({.cpu = "Xeon"}, "Xeon", {1}));
  EXPECT_TRUE(cpu_mismatch({}, "", {1}));
}

}  // namespace
}  // namespace airlock::test
