#include "service/tenancy/quotas.h"

#include "support.h"

namespace airlock::test {
namespace {

struct QuotasTest : testing::Test {
  std::optional<Code> refusal_of(const std::string& project, const Footprint& wanted) {
    try {
      quotas.claim(project, wanted);
      return std::nullopt;
    } catch (const Error& error) {
      return error.code();
    }
  }

  OwnedFolder folder = scratch_folder();
  store::Catalog catalog{folder.path() / "catalog.db"};
  service::Projects projects{catalog};
  uint64_t free_mib = 100'000;
  service::Quotas quotas{projects, 8, [this] { return free_mib; }};
  Footprint one = footprint_of_running({1, 1024, 1024});
};

TEST_F(QuotasTest, WhatCouldNeverFitIsToldApartFromWhatDoesNotFitNow) {
  projects.create("a", {.cpus = 2, .memory_mib = 2048});
  const auto held = quotas.claim("a", footprint_of_running({2, 1024, 1024}));
  EXPECT_EQ(refusal_of("a", one), Code::quota_exceeded);
  EXPECT_EQ(refusal_of("a", footprint_of_running({1, 4096, 1024})), Code::insufficient_resources);
  EXPECT_EQ(refusal_of("default", one), std::nullopt);
}

TEST_F(QuotasTest, AProjectThatIsOverItsQuotaCanStillShrink) {
  projects.create("a", {.sandboxes = 0, .cpus = 0, .disk_mib = 0});
  auto held = quotas.claim_existing("a", one);
  held.resize({.sandboxes = 1, .disk_mib = one.disk_mib});
  EXPECT_EQ(quotas.usage("a").cpus, 0U);
  EXPECT_THAT(error_of([&] { held.resize(one); }), HasSubstr("quota of CPUs"));
}

TEST_F(QuotasTest, TheHostCountsTheGuestsOfAllProjectsAndItsMemory) {
  projects.create("a", {});
  const auto held = quotas.claim("a", footprint_of_running({1, 1024, 1024}, 7));
  EXPECT_EQ(refusal_of("default", footprint_of_running({1, 1024, 1024}, 2)), Code::host_full);
  EXPECT_EQ(refusal_of("default", one), std::nullopt);
  free_mib = 300;
  EXPECT_EQ(refusal_of("default", one), Code::host_full);
  EXPECT_EQ(refusal_of("default", {.disk_mib = 1}), std::nullopt);
}

TEST_F(QuotasTest, UsageIsTheSumOfTheClaimsAndNeverPassesTheQuota) {
  projects.create("a", {.disk_mib = 100});
  check_property([&] {
    std::map<int, std::pair<service::Quotas::Claim, uint64_t>> claims;
    for (int step = 0; step < 30; ++step) {
      const int which = *rc::gen::resize(100, rc::gen::inRange(0, 5));
      const auto size = *rc::gen::resize(100, rc::gen::inRange<uint64_t>(0, 70));
      auto& [claim, held] = claims.try_emplace(which, service::Quotas::Claim(quotas, "a"), 0).first->second;
      const bool fits = quotas.usage("a").disk_mib - held + size <= 100;
      if (fits) {
        claim.resize({.disk_mib = held = size});
      } else {
        RC_ASSERT_THROWS(claim.resize({.disk_mib = size}));
        claims.erase(which);
      }
      uint64_t sum = 0;
      for (const auto& entry : claims) sum += entry.second.second;
      RC_ASSERT(quotas.usage("a").disk_mib == sum);
    }
  });
}

}  // namespace
}  // namespace airlock::test
