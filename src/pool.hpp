// Recycles memory, so that a steady stream allocates nothing.
#pragma once

#include <cstddef>
#include <deque>
#include <mutex>

#include "driver.hpp"

namespace accel_ros::detail {

/// Hands out the most recently returned block of a size: it is the likeliest to be in a cache.
class Pool {
 public:
  Pool(Driver& driver, std::size_t cap) : driver_(driver), cap_(cap) {}

  Memory take(std::size_t nbytes, Residence residence);
  void give(Memory memory, std::size_t nbytes);

 private:
  struct Idle {
    Memory memory;
    std::size_t nbytes;
    std::size_t since;  // the count of requests when it came back
  };

  void free_oldest();

  Driver& driver_;
  const std::size_t cap_;
  std::mutex mutex_;
  std::deque<Idle> idle_;  // the oldest first
  std::size_t idle_bytes_ = 0;
  std::size_t requests_ = 0;
};

}  // namespace accel_ros::detail
