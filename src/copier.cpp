#include "copier.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <system_error>

namespace accel_ros::detail {

constexpr std::chrono::microseconds kLongestSpin{100};

/// Each thread takes the next piece until none is left, so nobody waits for one that wakes late.
struct Copier::Job {
  static constexpr std::size_t kPieceBytes = 64 << 10;

  Job(void* to, const Rows& from) : target(static_cast<char*>(to)), source(from) {}

  void copy_pieces() {
    for (std::size_t start = taken.fetch_add(kPieceBytes); start < nbytes;
         start = taken.fetch_add(kPieceBytes)) {
      const std::size_t end = std::min(start + kPieceBytes, nbytes);
      for (std::size_t at = start; at < end;) {
        const std::size_t row = at / source.row_bytes;
        const std::size_t column = at % source.row_bytes;
        const std::size_t length = std::min(end - at, source.row_bytes - column);
        std::memcpy(target + at, static_cast<const char*>(source.start) + row * source.step + column, length);
        at += length;
      }
      copied += end - start;
    }
  }

  char* const target;
  const Rows source;
  const std::size_t nbytes = source.row_bytes * source.count;
  std::atomic<std::size_t> taken = 0;
  std::atomic<std::size_t> copied = 0;
};

Copier::Copier(int threads) {
  try {
    for (int n = 1; n < threads; ++n) helpers_.emplace_back(&Copier::help, this);
  } catch (const std::system_error&) {  // fewer threads are only slower
  }
}

Copier::~Copier() {
  {
    std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  changed_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void Copier::copy(void* target, const Rows& source) {
  const auto job = std::make_shared<Job>(target, source);
  {
    std::lock_guard lock(mutex_);
    job_ = job;
  }
  changed_.notify_all();
  job->copy_pieces();
  // The last pieces take less time than waking from a sleep. But their thread may need this core.
  const auto patient_until = std::chrono::steady_clock::now() + kLongestSpin;
  while (job->copied < job->nbytes) {
    if (std::chrono::steady_clock::now() > patient_until) std::this_thread::sleep_for(kLongestSpin);
  }
}

void Copier::help() {
  std::shared_ptr<Job> job;
  while (true) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return is_ending_ || job_ != job; });
      if (is_ending_) return;
      job = job_;
    }
    job->copy_pieces();
  }
}

}  // namespace accel_ros::detail
