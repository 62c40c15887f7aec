// A compiled kernel's entry points and their parameters, as records and plans store them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace accel_ros::detail {

struct Parameter {
  std::string name;
  std::string type;     // as OpenCL reports it: "float*", "uint", "real4*"
  std::string space;    // "global", "constant", "local" or "private"
  std::string element;  // NumPy's name for its numbers, "handle" for an image or sampler, or else empty
  std::size_t lanes = 1;
  std::size_t size = 0;  // bytes of the value, or of what it points to; 0 if no compiler told
};

struct Entry {
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<std::int64_t> work_group_size;  // reqd_work_group_size, where the kernel has one
  std::string symbol;                         // of a CUDA C++ kernel in its module
};

/// Device code that is not loaded yet.
struct Binary {
  std::string code;
  std::string kind;  // "native", "spirv" or "cuda"
  std::vector<Entry> entries;
};

}  // namespace accel_ros::detail
