airlock_library(policy
  SOURCES address.cpp credentials.cpp host_name.cpp policy.cpp request.cpp request_path.cpp rule.cpp
  LINKS base idn2)
