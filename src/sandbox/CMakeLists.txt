airlock_library(sandbox
  SOURCES actor.cpp approvals.cpp audit.cpp audit_search.cpp authority.cpp backup.cpp boot_snapshots.cpp capacity.cpp
          command_exits.cpp engines.cpp events.cpp firecrackers.cpp header_rules.cpp host.cpp idempotency.cpp
          instance.cpp kernels.cpp lease.cpp lifecycle.cpp lifecycle_gateway.cpp lifecycle_health.cpp lifetime.cpp
          mirror_list.cpp launch_spec.cpp output_readers.cpp policies.cpp policy_advice.cpp pool.cpp presets.cpp previews.cpp projects.cpp
          quotas.cpp sandbox.cpp secret_keeper.cpp secret_source.cpp secrets.cpp service.cpp shims.cpp snapshots.cpp
          templates.cpp trial.cpp validation.cpp warming.cpp
  LINKS audit vm store)
