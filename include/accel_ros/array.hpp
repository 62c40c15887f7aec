// Memory on a device.
#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace accel_ros {

namespace detail {
struct Block;
}

/// Copies refer to the same memory, which returns to the runtime's pool when the last one goes.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::shared_ptr<detail::Block> block, std::size_t nbytes)
      : block_(std::move(block)), nbytes_(nbytes) {}

  std::size_t nbytes() const { return nbytes_; }
  explicit operator bool() const { return block_ != nullptr; }

  /// The bytes themselves, to read or write with no copy, once all queued work is done. It waits for that.
  /// Null unless the device shares them with the host, as a CPU does. A Jetson's GPU shares all but
  /// the arrays from `upload(values)`.
  void* host() const;

  /// Copies the first `nbytes` to the host, after the kernels that were queued before.
  void read(void* target, std::size_t nbytes) const;
  /// Overwrites the first `nbytes`. The source is free again on return.
  void write(const void* source, std::size_t nbytes) const;

  const detail::Block& block() const;

 private:
  std::shared_ptr<detail::Block> block_;
  std::size_t nbytes_ = 0;
};

/// A buffer of numbers or plain structs, whose type is checked against the kernel that gets it.
template <typename T>
class Array : public Buffer {
  static_assert(std::is_trivially_copyable_v<T>, "a device holds only plain data");

 public:
  Array() = default;
  /// The same memory, seen as elements of `T`.
  explicit Array(Buffer buffer) : Buffer(std::move(buffer)) {}

  std::size_t size() const { return nbytes() / sizeof(T); }
  T* host() const { return static_cast<T*>(Buffer::host()); }

  std::vector<T> download() const {
    std::vector<T> values(size());
    read(values.data(), values.size() * sizeof(T));
    return values;
  }
};

}  // namespace accel_ros
