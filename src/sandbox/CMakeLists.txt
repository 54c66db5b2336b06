airlock_library(sandbox
  SOURCES audit.cpp authority.cpp boot_snapshots.cpp capacity.cpp engines.cpp firecrackers.cpp host.cpp idempotency.cpp
          instance.cpp kernels.cpp lifecycle.cpp lifetime.cpp origin.cpp previews.cpp sandbox.cpp secrets.cpp service.cpp
          snapshots.cpp trial.cpp validation.cpp
  LINKS vm store)
