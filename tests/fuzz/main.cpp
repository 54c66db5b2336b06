#include <map>

#include "base/os/process.h"
#include "targets.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace airlock;
  static const std::map<std::string, fuzz::Target*> targets{{"http1", fuzz::http1},
                                                            {"http2", fuzz::http2},
                                                            {"hello-and-dns", fuzz::hello_and_dns},
                                                            {"reply", fuzz::reply},
                                                            {"agent", fuzz::agent},
                                                            {"page-map", fuzz::page_map},
                                                            {"layer", fuzz::layer},
                                                            {"secret-exchange", fuzz::secret_exchange},
                                                            {"provider-request", fuzz::provider_request},
                                                            {"git-push", fuzz::git_push},
                                                            {"aws-request", fuzz::aws_request},
                                                            {"postgres", fuzz::postgres},
                                                            {"model-reply", fuzz::model_reply},
                                                            {"credential-file", fuzz::credential_file},
                                                            {"dockerfile", fuzz::dockerfile}};
  static fuzz::Target* const target = targets.at(environment_variable("AIRLOCK_FUZZ").value());
  try {
    target({data, size});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
