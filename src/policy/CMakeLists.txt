airlock_library(policy
  SOURCES address.cpp approval_right.cpp credentials.cpp document.cpp file.cpp host_name.cpp masks.cpp policy.cpp request.cpp request_path.cpp rule.cpp
          rule_syntax.cpp spec.cpp suggestion.cpp
  LINKS base idn2)
