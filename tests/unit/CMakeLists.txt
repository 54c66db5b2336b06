find_package(GTest CONFIG)
if(NOT TARGET GTest::gmock_main)
  return()
endif()

airlock_program(unit-tests
  SOURCES audit/log_test.cpp
          base/async_test.cpp base/extents_test.cpp base/files_test.cpp base/http_test.cpp base/tar_test.cpp
          base/file_mode_test.cpp base/ignore_file_test.cpp base/text_test.cpp
          cli/git_test.cpp daemon/e2b_test.cpp daemon/host_advice_test.cpp
          daemon/upload_expiry_test.cpp
          disk/write_budget_test.cpp
          gateway/dns_message_test.cpp gateway/provider_guard_test.cpp gateway/reply_filter_test.cpp
          gateway/secret_use_test.cpp
          guest/account_test.cpp guest/output_log_test.cpp
          image/dockerfile_test.cpp image/source_test.cpp imager/copy_test.cpp imager/layer_test.cpp
          policy/address_test.cpp policy/credentials_test.cpp policy/file_test.cpp policy/policy_test.cpp
          policy/request_test.cpp policy/rule_test.cpp
          sandbox/capacity_test.cpp sandbox/events_test.cpp sandbox/lifetime_test.cpp sandbox/presets_test.cpp
          sandbox/launch_spec_test.cpp sandbox/quotas_test.cpp sandbox/secrets_test.cpp
          store/catalog_test.cpp store/snapshot_archive_test.cpp vm/dirty_pages_test.cpp wire/channel_test.cpp
          # Alone, since the rest of the CLI and the daemon is slow to build.
          ${PROJECT_SOURCE_DIR}/src/cli/git.cpp
          ${PROJECT_SOURCE_DIR}/src/daemon/e2b/network.cpp ${PROJECT_SOURCE_DIR}/src/daemon/e2b/recipe.cpp
          ${PROJECT_SOURCE_DIR}/src/daemon/e2b/request_bodies.cpp ${PROJECT_SOURCE_DIR}/src/daemon/host_advice.cpp
  LINKS gateway guest image imager GTest::gmock_main brotlienc rapidcheck)
target_include_directories(unit-tests PRIVATE .)
# Most of the time goes on the headers of the test libraries.
set_target_properties(unit-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
