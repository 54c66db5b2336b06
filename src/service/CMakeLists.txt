airlock_library(service LINKS api audit node outbound)
