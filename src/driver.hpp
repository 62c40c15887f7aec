// The device interface: all that an API such as OpenCL or CUDA must do for the runtime.
//
// A driver only carries calls out. Pooling, argument checks and plans lie above it, and serve every device.
// It has one queue that runs in order, so memory may be reused as soon as its last command is queued.
// Any thread may call it. It throws our errors, and none of its API's.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "accel_ros/device.hpp"
#include "accel_ros/kernel.hpp"
#include "signature.hpp"

namespace accel_ros::detail {

/// Memory, loaded code or an entry point: the API's own object, which the last owner frees.
using Handle = std::shared_ptr<void>;

/// Where memory lies. A GPU with memory of its own uses shared memory only to copy from.
enum class Residence { device, shared };

struct Memory {
  Handle handle;
  void* host = nullptr;  // the same bytes, if they are shared
};

/// An argument as a driver takes it: packed bytes, so much local memory, or else a buffer, which may be null.
struct Value {
  void* buffer = nullptr;
  std::string_view bytes{};
  std::size_t local = 0;
};

/// Rows of bytes in the host's memory.
struct Rows {
  const void* start;
  std::size_t row_bytes;
  std::size_t count = 1;
  std::size_t step = row_bytes;
};

/// What takes a plan's commands: a driver's queue, or a recording.
class Queue {
 public:
  virtual ~Queue() = default;

  /// With zeros.
  virtual void fill(void* target, std::size_t nbytes) = 0;
  virtual void launch(void* function, const Entry& entry, const std::vector<Value>& values,
                      const Range& range) = 0;
};

using Commands = std::function<void(Queue&)>;

class Driver : public Queue {
 public:
  virtual Memory allocate(std::size_t nbytes, Residence residence) = 0;
  /// The caller's memory as a buffer. Only a device that works in the host's memory is asked.
  virtual Handle wrap(void* host, std::size_t nbytes, bool writable) = 0;

  /// Packs the rows into `target`. Unless it waits, the source is in use until the next read or finish.
  virtual void write(void* target, const Rows& source, bool wait) = 0;
  /// Waits for the bytes. It copies nothing if `source` wraps `target`.
  virtual void read(void* target, void* source, std::size_t nbytes) = 0;

  /// The caller has verified the code: drivers crash on damage.
  virtual Handle load(const std::string& name, const Binary& binary) = 0;
  virtual Handle function(const Handle& code, const Entry& entry) = 0;

  /// Null if the API has no recordings.
  virtual Handle record(const Commands&) { return nullptr; }
  virtual void replay(void* /* recording */) {}

  /// Starts what is queued.
  virtual void flush() = 0;
  /// Waits for what is queued.
  virtual void finish() = 0;
};

/// Each list is empty, at little cost, on a machine without the API.
std::vector<Device> opencl_devices();
std::vector<Device> cuda_devices();
/// Why a CUDA driver that is installed does not start; or empty.
std::string cuda_fault();

std::unique_ptr<Driver> open_cuda(const Device& device);
std::unique_ptr<Driver> open_opencl(const Device& device);

}  // namespace accel_ros::detail
