// What the copies of a runtime share with its arrays, kernels and pipelines.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "accel_ros/runtime.hpp"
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

  Buffer allocate(std::size_t nbytes);
  DeviceImage upload(const ImageView& image, bool wait);
  /// Throws an InputError if the buffer is another runtime's.
  void* memory_of(const Buffer& buffer) const;

  const Device device;
  const bool strict;
  const std::unique_ptr<Driver> driver;
  Pool pool;

  std::mutex loading;
  std::map<std::string, std::pair<Program, std::string>> programs;  // with the declared entry point
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Function>> functions;
};

/// Memory that is lent by the pool.
struct Block {
  Block(std::shared_ptr<Context> owner, std::size_t size);
  Block(const Block&) = delete;
  ~Block();

  const std::shared_ptr<Context> context;
  const std::size_t nbytes;
  Handle memory;
};

}  // namespace accel_ros::detail
