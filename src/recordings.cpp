#include "recordings.hpp"

#include <algorithm>

namespace accel_ros::detail {

namespace {

constexpr std::size_t kKeptRecordings = 16;  // the pool hands a steady stream only a few sets of buffers

bool is_same_buffer(const std::weak_ptr<void>& a, const std::weak_ptr<void>& b) {
  return !a.owner_before(b) && !b.owner_before(a);
}

}  // namespace

void Recordings::submit(Driver& driver, Buffers buffers, const Commands& commands) {
  if (Handle recording = recording_for(driver, std::move(buffers), commands)) {
    driver.replay(recording.get());
  } else {
    commands(driver);
  }
}

Handle Recordings::recording_for(Driver& driver, Buffers buffers, const Commands& commands) {
  std::lock_guard lock(mutex_);
  for (Seen& seen : seen_) {
    if (std::equal(buffers.begin(), buffers.end(), seen.buffers.begin(), seen.buffers.end(),
                   is_same_buffer)) {
      if (!seen.recording) seen.recording = driver.record(commands);
      return seen.recording;
    }
  }
  if (seen_.size() == kKeptRecordings) seen_.pop_front();
  seen_.push_back({std::move(buffers), nullptr});
  return nullptr;
}

}  // namespace accel_ros::detail
