// Errors and warnings. Each message says where, what, and what to do.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

namespace accel_ros {

/// An expected failure.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A file, image or argument is wrong.
struct InputError : Error {
  using Error::Error;
};

/// `strict` forbids what it would take to go on.
struct StrictError : Error {
  using Error::Error;
};

/// A device is missing, or failed while it worked.
struct DeviceError : Error {
  using Error::Error;
};

/// While it lives, the warnings of this thread's calls go to `handle`, and not to standard error.
class WarningHandler {
 public:
  explicit WarningHandler(std::function<void(const std::string&)> handle);
  WarningHandler(const WarningHandler&) = delete;
  WarningHandler& operator=(const WarningHandler&) = delete;
  ~WarningHandler();

 private:
  std::function<void(const std::string&)> outer_;
};

}  // namespace accel_ros
