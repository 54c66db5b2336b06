airlock_library(sandbox
  SOURCES audit.cpp authority.cpp boot_snapshots.cpp capacity.cpp engines.cpp firecrackers.cpp host.cpp
          instance.cpp kernels.cpp sandbox.cpp secrets.cpp service.cpp trial.cpp validation.cpp
  LINKS vm store)
