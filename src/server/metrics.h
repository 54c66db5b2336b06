// The figures for Prometheus. This is for the event loop alone.
#pragma once

#include "server/http/clients.h"
#include "service/service.h"

namespace airlock::server {

class Metrics {
 public:
  Metrics(service::Service& service, const Clients& clients);
  ~Metrics();

  void count_request(const std::string& route, int status, std::chrono::duration<double> took);
  void count_event(const std::string& project, const std::string& type);

  // In the text format. With a project, only the series that are about that one.
  Task<std::string> render(std::optional<std::string> project);

 private:
  struct Totals;

  service::Service& service_;
  const Clients& clients_;
  std::unique_ptr<Totals> totals_;
};

}  // namespace airlock::server
