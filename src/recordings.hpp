// A plan's commands, as a driver has recorded them to queue them again in one call.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "driver.hpp"

namespace accel_ros::detail {

/// A recording holds its addresses, so there is one for each set of buffers that comes a second time.
class Recordings {
 public:
  /// Unlike an address, a weak pointer never comes to name another buffer.
  using Buffers = std::vector<std::weak_ptr<void>>;

  /// Queues the commands, which use no memory but `buffers`.
  void submit(Driver& driver, Buffers buffers, const Commands& commands);

 private:
  struct Seen {
    Buffers buffers;
    Handle recording;
  };

  Handle recording_for(Driver& driver, Buffers buffers, const Commands& commands);

  std::mutex mutex_;
  std::deque<Seen> seen_;  // the oldest first
};

}  // namespace accel_ros::detail
