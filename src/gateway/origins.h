// Connections to origins, which all of a guest's connections share. Each serves only the name, port and
// scheme that it was dialled and verified for.
#pragma once

#include <list>

#include "gateway/certificates.h"
#include "gateway/http/http1_leg.h"
#include "gateway/http/http2_session.h"
#include "gateway/recording.h"

namespace airlock::gateway {

class Origins {
  struct Connection;

 public:
  // One exchange's use of a connection. Dropping it frees that for the next, or closes it if it is spent.
  class Lease {
   public:
    Lease(Origins& pool, std::shared_ptr<Connection> connection, bool reused);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Leg& leg() { return *leg_; }
    const policy::Destination& destination() const;
    bool is_reused() const { return reused_; }

   private:
    Origins& pool_;
    std::shared_ptr<Connection> connection_;
    std::shared_ptr<Leg> leg_;
    bool reused_;
    uint64_t heard_before_ = 0;
  };

  Origins(Uplink& uplink, Certificates& certificates, const Executor& executor)
      : uplink_(uplink), certificates_(certificates), sessions_(executor) {}

  // Closes connections that have been idle for a while. It never returns.
  Task<> run();

  struct ReuseOptions {
    // In the clear there is nothing to negotiate with, so there the guest's version decides.
    bool http2 = true;
    // For an HTTP/1.1 connection that has been idle. With 0, none of either version is reused.
    Duration stale_after;
  };
  // A dial takes the name outside, so the request goes on record before one.
  Task<std::unique_ptr<Lease>> open(const policy::Request& request, ReuseOptions reuse, Recording& record);
  Http2Budget& budget() { return budget_; }
  void close_idle(Duration longer_than);

 private:
  Task<std::shared_ptr<Connection>> dial(const policy::Request& request, bool http2);
  Task<> sweep();

  Uplink& uplink_;
  Certificates& certificates_;
  Http2Budget budget_;
  std::list<std::shared_ptr<Connection>> connections_;
  Condition added_;
  TaskGroup sessions_;
};

}  // namespace airlock::gateway
