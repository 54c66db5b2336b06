// The thread pools behind offload(). They belong to their event loop, and end with it.
#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "base/async/task.h"

namespace airlock {
namespace {

// A thread is started only when all others are busy, so a shim that compresses a log now and then has one.
class GrowingPool {
 public:
  explicit GrowingPool(size_t max_threads) : max_threads_(max_threads) {}

  void make_room() {
    if (unfinished_ < threads_.size() || threads_.size() == max_threads_) return;
    try {
      threads_.emplace_back([this] { queue_.run(); });
    } catch (const std::system_error& error) {
      if (threads_.empty()) fail(Code::insufficient_resources, "cannot start a thread: {}", error.what());
    }
  }

  template <class Job>
  void run(Job job) {
    ++unfinished_;
    boost::asio::post(queue_, [this, job = std::move(job)]() mutable {
      job();
      --unfinished_;
    });
  }

  bool is_busy() const { return unfinished_ > 0; }

 private:
  size_t max_threads_;
  std::atomic<size_t> unfinished_ = 0;
  boost::asio::io_context queue_;
  std::vector<std::jthread> threads_;
  // It is destroyed first, which lets the threads finish what is queued and end.
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keep_open_{queue_.get_executor()};
};

class ThreadPools : public boost::asio::execution_context::service {
 public:
  // NOLINTNEXTLINE(bugprone-throwing-static-initialization): Asio needs this, and its constructor is empty.
  static inline boost::asio::execution_context::id id;

  explicit ThreadPools(boost::asio::execution_context& loop) : service(loop) {
    pools_.emplace(ThreadPool::general, 32);
    pools_.emplace(ThreadPool::catalog, 4);
    pools_.emplace(ThreadPool::bulk, 32);
    pools_.emplace(ThreadPool::lease, 1);
  }
  static ThreadPools& of(const Executor& executor) {
    return boost::asio::use_service<ThreadPools>(
        boost::asio::query(executor, boost::asio::execution::context));
  }

  GrowingPool& operator[](ThreadPool pool) { return pools_.at(pool); }
  bool is_busy() const {
    return std::ranges::any_of(pools_, [](const auto& entry) { return entry.second.is_busy(); });
  }

 private:
  void shutdown() override { pools_.clear(); }

  std::map<ThreadPool, GrowingPool> pools_;
};

}  // namespace

Task<> offload_void(ThreadPool pool, std::function<void()> work) {
  namespace asio = boost::asio;
  const Executor loop = asio::prefer(co_await this_executor, asio::execution::outstanding_work.tracked);
  GrowingPool& threads = ThreadPools::of(loop)[pool];
  threads.make_room();
  std::exception_ptr failure;
  const auto start = [&](auto resume) {
    threads.run([&work, &failure, loop, resume = std::move(resume)]() mutable {
      try {
        work();
      } catch (...) {
        failure = std::current_exception();
      }
      asio::post(loop, std::move(resume));
    });
  };
  co_await asio::async_initiate<const asio::use_awaitable_t<>&, void()>(start, asio::use_awaitable);
  if (failure) std::rethrow_exception(failure);
}

bool has_offloaded_work(const Executor& executor) { return ThreadPools::of(executor).is_busy(); }

}  // namespace airlock
