// What the copies of a runtime share with its arrays, kernels and pipelines.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "accel_ros/runtime.hpp"
#include "copier.hpp"
#include "driver.hpp"
#include "pool.hpp"

namespace accel_ros::detail {

/// Device code, loaded and ready.
struct Program {
  std::string name;
  std::string origin;
  std::vector<Entry> entries;
  Handle code;
};

/// One entry point of a program.
struct Function {
  Function(Driver& driver, const Program& of, const std::string& entry_name);

  Program program;
  Entry entry;
  Handle handle;
  std::once_flag raw_made;
  Handle raw;  // a second object, for the caller's own host code
};

struct Context : std::enable_shared_from_this<Context> {
  Context(const Device& chosen, const RuntimeOptions& options);

  /// An integrated GPU does not cache shared memory, so what only kernels use is better in its own.
  Buffer allocate(std::size_t nbytes, Residence residence);
  /// Without `in_use`, these wait. With it, the caller keeps that and the source until the device is done.
  DeviceImage upload(const ImageView& image, std::vector<Buffer>* in_use = nullptr);
  void write(void* target, const Rows& source, std::vector<Buffer>* in_use = nullptr);
  void read(void* target, void* source, std::size_t nbytes);
  /// Locked pages for a transfer to go through, or none where the driver's own way is as quick.
  Buffer staging(std::size_t nbytes);
  /// Throws an InputError if the buffer is another runtime's.
  void* memory_of(const Buffer& buffer) const;

  const Device device;
  const bool strict;
  const Residence for_arrays;  // which the host may come to read or write
  const std::unique_ptr<Driver> driver;
  Pool pool;
  std::atomic<bool> stages;  // whether large transfers go through locked pages of ours
  Copier copier;

  std::mutex loading;
  std::map<std::string, std::pair<Program, std::string>> programs;  // with the declared entry point
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Function>> functions;
};

/// Memory that is lent by the pool.
struct Block {
  Block(std::shared_ptr<Context> owner, std::size_t size, Residence residence);
  Block(const Block&) = delete;
  ~Block();

  const std::shared_ptr<Context> context;
  const std::size_t nbytes;
  Memory memory;
};

}  // namespace accel_ros::detail
