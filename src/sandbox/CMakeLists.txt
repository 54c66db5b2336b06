airlock_library(sandbox
  SOURCES approvals.cpp audit.cpp authority.cpp boot_snapshots.cpp capacity.cpp engines.cpp firecrackers.cpp header_rules.cpp host.cpp
          idempotency.cpp instance.cpp kernels.cpp lifecycle.cpp lifetime.cpp origin.cpp policies.cpp pool.cpp shims.cpp policy_advice.cpp
          presets.cpp previews.cpp sandbox.cpp secret_keeper.cpp secret_source.cpp secrets.cpp service.cpp snapshots.cpp
          templates.cpp trial.cpp validation.cpp warming.cpp
  LINKS vm store)
