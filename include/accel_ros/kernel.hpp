// Calls a kernel: checks the arguments against its signature, then queues it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "accel_ros/array.hpp"

namespace accel_ros {

namespace detail {
struct Context;
struct Function;
}  // namespace detail

/// The work-items of a launch: `{n}`, `{width, height}` or `Range{width, height}.local(16, 16)`.
struct Range {
  using Sizes = std::vector<std::int64_t>;

  Range() = default;

  template <typename... Integers, typename = std::enable_if_t<(std::is_integral_v<Integers> && ...)>>
  Range(Integers... sizes) : global_size{static_cast<std::int64_t>(sizes)...} {}

  template <typename... Integers>
  Range local(Integers... sizes) const {
    Range range = *this;
    range.local_size = Range(sizes...).global_size;
    return range;
  }

  template <typename... Integers>
  Range offset(Integers... starts) const {
    Range range = *this;
    range.global_offset = Range(starts...).global_size;
    return range;
  }

  Sizes global_size;
  Sizes local_size;  // if it is empty, the kernel's required size or the driver's choice
  Sizes global_offset;
};

/// The argument for a `local` pointer.
struct LocalMemory {
  std::size_t nbytes;
};

/// What a caller gives for one parameter. Numbers are converted to the parameter's type if they fit it.
struct Argument {
  enum class Kind { buffer, null, local, integers, reals, bytes };

  Argument(const Buffer& given) : kind(Kind::buffer), buffer(given) {}
  Argument(std::nullptr_t) : kind(Kind::null) {}
  Argument(LocalMemory local) : kind(Kind::local), size(local.nbytes) {}

  template <typename T>
  Argument(const Array<T>& array) : kind(Kind::buffer), buffer(array), size(sizeof(T)) {
    if constexpr (std::is_floating_point_v<T>) {
      element = "float" + std::to_string(8 * sizeof(T));
    } else if constexpr (std::is_integral_v<T>) {
      element = (std::is_signed_v<T> ? "int" : "uint") + std::to_string(8 * sizeof(T));
    }
  }

  /// A vector, such as a `float4`.
  template <typename T, std::size_t Lanes, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Argument(const std::array<T, Lanes>& lanes)
      : kind(std::is_integral_v<T> ? Kind::integers : Kind::reals), numbers(lanes.begin(), lanes.end()) {}

  /// A number, or a struct with the layout of the kernel's.
  template <typename T, typename = std::enable_if_t<!std::is_base_of_v<Buffer, T>>>
  Argument(const T& value) : kind(Kind::bytes) {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::is_array_v<T>,
                  "a kernel cannot read the host's memory; pass runtime.upload(values)");
    if constexpr (std::is_arithmetic_v<T>) {
      *this = Argument(std::array<T, 1>{value});
    } else {
      bytes.assign(reinterpret_cast<const char*>(&value), sizeof(T));
    }
  }

  Kind kind;
  Buffer buffer;
  std::string element;               // an array's type by NumPy's name; empty for structs
  std::size_t size = 0;              // bytes of one element, or of local memory
  std::vector<long double> numbers;  // it holds every 64-bit integer exactly
  std::string bytes;
};

/// One entry point of a declared kernel. Any number of threads may call it at once.
class Kernel {
 public:
  Kernel(std::shared_ptr<detail::Context> context, std::shared_ptr<detail::Function> function);

  /// Queues the kernel and returns. Reading an array waits for the kernels that were queued before.
  template <typename... Arguments>
  void operator()(const Range& range, const Arguments&... arguments) const {
    launch(range, {Argument(arguments)...});
  }

  void launch(const Range& range, const std::vector<Argument>& arguments) const;

  const std::string& name() const;
  /// "artefact" or "source".
  const std::string& origin() const;

  const detail::Context& context() const { return *context_; }
  detail::Function& function() const { return *function_; }

 private:
  std::shared_ptr<detail::Context> context_;
  std::shared_ptr<detail::Function> function_;
};

}  // namespace accel_ros
