#include "pool.hpp"

#include "accel_ros/error.hpp"

namespace accel_ros::detail {

// A block that this many requests passed over is of a size that the stream has left behind.
constexpr std::size_t kPoolPatience = 256;

Memory Pool::take(std::size_t nbytes, Residence residence) {
  std::lock_guard lock(mutex_);
  ++requests_;
  for (auto block = idle_.end(); block != idle_.begin();) {
    --block;
    const bool is_shared = block->memory.host;
    if (block->nbytes == nbytes && is_shared == (residence == Residence::shared)) {
      Memory memory = std::move(block->memory);
      idle_.erase(block);
      idle_bytes_ -= nbytes;
      return memory;
    }
  }
  try {
    return driver_.allocate(nbytes, residence);
  } catch (const DeviceError&) {  // the idle blocks may be what fills the device
    while (!idle_.empty()) free_oldest();
    return driver_.allocate(nbytes, residence);
  }
}

void Pool::give(Memory memory, std::size_t nbytes) {
  std::lock_guard lock(mutex_);
  idle_.push_back({std::move(memory), nbytes, requests_});
  idle_bytes_ += nbytes;
  while (!idle_.empty() && (idle_bytes_ > cap_ || requests_ - idle_.front().since > kPoolPatience)) {
    free_oldest();
  }
}

void Pool::free_oldest() {
  idle_bytes_ -= idle_.front().nbytes;
  idle_.pop_front();
}

}  // namespace accel_ros::detail
