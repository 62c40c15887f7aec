// Threads that share a copy within the host's memory.
//
// A GPU reaches only locked pages, so its driver copies each frame to or from some of those. It does so on
// one thread, which takes several times as long as the bus.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "driver.hpp"

namespace accel_ros::detail {

/// Its threads sleep between copies. Any number of threads may call it.
class Copier {
 public:
  /// The caller's own thread is one of `threads`.
  explicit Copier(int threads);
  ~Copier();

  /// Writes the rows to `target` with no padding.
  void copy(void* target, const Rows& source);

 private:
  struct Job;

  void help();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Job> job_;  // the latest, which may be done
  bool is_ending_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace accel_ros::detail
