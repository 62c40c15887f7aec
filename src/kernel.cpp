#include "accel_ros/kernel.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <limits>

#include "accel_ros/error.hpp"
#include "context.hpp"
#include "text.hpp"

namespace accel_ros {

using namespace detail;

namespace {

std::string described(const Argument& argument) {
  switch (argument.kind) {
    case Argument::Kind::buffer:
      return "a device array";
    case Argument::Kind::null:
      return "nullptr";
    case Argument::Kind::local:
      return "LocalMemory";
    case Argument::Kind::bytes:
      return text("a struct of ", argument.bytes.size(), " bytes");
    default:
      std::vector<std::string> numbers;
      for (long double number : argument.numbers) {
        if (argument.kind == Argument::Kind::integers) {
          numbers.push_back(text(std::setprecision(20), number));
        } else {
          numbers.push_back(text(std::showpoint, number));
        }
      }
      return join(numbers, ", ");
  }
}

/// Appends the numbers as `T`, if the parameter has that type and they fit it.
template <typename T>
bool pack_as(const char* name, const Parameter& parameter, const Argument& argument, std::string& packed) {
  using Limits = std::numeric_limits<T>;
  if (parameter.element != name || (Limits::is_integer && argument.kind != Argument::Kind::integers)) {
    return false;
  }
  for (long double number : argument.numbers) {
    if (std::isfinite(number) && (number < Limits::lowest() || number > Limits::max())) return false;
    T value = static_cast<T>(number);
    packed.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  return true;
}

std::string packed_value(const Parameter& parameter, const Argument& argument) {
  if (argument.kind == Argument::Kind::bytes &&
      (!parameter.size || argument.bytes.size() == parameter.size)) {
    return argument.bytes;
  }
  if (parameter.element.empty() || parameter.element == "float16") {
    throw InputError(text("must be a struct of ", parameter.size, " bytes, not ", described(argument)));
  }
  std::string packed;
  bool fits = argument.numbers.size() == parameter.lanes &&
              (pack_as<std::int32_t>("int32", parameter, argument, packed) ||
               pack_as<float>("float32", parameter, argument, packed) ||
               pack_as<std::uint32_t>("uint32", parameter, argument, packed) ||
               pack_as<std::int8_t>("int8", parameter, argument, packed) ||
               pack_as<std::uint8_t>("uint8", parameter, argument, packed) ||
               pack_as<std::int16_t>("int16", parameter, argument, packed) ||
               pack_as<std::uint16_t>("uint16", parameter, argument, packed) ||
               pack_as<std::int64_t>("int64", parameter, argument, packed) ||
               pack_as<std::uint64_t>("uint64", parameter, argument, packed) ||
               pack_as<double>("float64", parameter, argument, packed));
  if (!fits) {
    std::string lanes = parameter.lanes == 1 ? "" : text(parameter.lanes, " values of ");
    throw InputError(text("must be ", lanes, parameter.element, ", not ", described(argument)));
  }
  packed.resize(parameter.size);  // a vector of three has the size of four
  return packed;
}

void check_elements(const Parameter& parameter, const Argument& array) {
  bool are_halves = parameter.element == "float16" && array.element == "uint16";  // C++17 has no such type
  if (!parameter.element.empty() && !array.element.empty()) {
    if (array.element != parameter.element && !are_halves) {
      throw InputError(text("must be an array of ", parameter.element, ", not of ", array.element));
    }
  } else if (parameter.size && array.size && array.size != parameter.size) {
    throw InputError(text("must be an array of elements of ", parameter.size, " bytes, not of ", array.size));
  }
}

/// The value may point into `packed`.
Value converted(const Context& context, const Parameter& parameter, const Argument& argument,
                std::string& packed) {
  if (parameter.element == "handle") {  // a buffer there crashes the driver
    throw InputError("is an OpenCL image or sampler; set it on accel_ros::opencl::kernel(kernel)");
  }
  if (parameter.space == "private") {
    packed = packed_value(parameter, argument);
    return {nullptr, packed};
  }
  if (parameter.space == "local") {
    if (argument.kind != Argument::Kind::local) {
      throw InputError("must be LocalMemory{nbytes}, not " + described(argument));
    }
    if (argument.size == 0 || argument.size > context.device.local_memory) {
      throw InputError(
          text("asks for ", argument.size, " bytes; the device has ", context.device.local_memory));
    }
    return {nullptr, {}, argument.size};
  }
  if (argument.kind == Argument::Kind::null) return {};
  if (argument.kind != Argument::Kind::buffer) {
    throw InputError("must be a device array, not " + described(argument));
  }
  if (!argument.buffer) throw InputError("has no memory; get an array from the runtime");
  if (argument.buffer.block().context.get() != &context) throw InputError("belongs to another runtime");
  check_elements(parameter, argument);
  return {context.memory_of(argument.buffer)};
}

std::string tuple_of(const Range::Sizes& sizes) {
  std::vector<std::string> numbers;
  for (std::int64_t size : sizes) numbers.push_back(std::to_string(size));
  return "(" + join(numbers, ", ") + ")";
}

/// The range with the kernel's required local size, if it has one.
Range checked_range(const std::string& name, const Entry& entry, Range range) {
  const std::size_t axes = range.global_size.size();
  auto check = [&](const char* what, const Range::Sizes& sizes, const std::string& count) {
    if (axes < 1 || axes > 3 || sizes.size() != axes || *std::min_element(sizes.begin(), sizes.end()) < 0) {
      throw InputError(text(name, ": ", what, " must be ", count, " whole number(s), not ", tuple_of(sizes)));
    }
  };
  check("global_size", range.global_size, "one to three");
  if (!range.global_offset.empty()) check("global_offset", range.global_offset, std::to_string(axes));
  const Range::Sizes& required = entry.work_group_size;
  if (range.local_size.empty() && !required.empty()) {
    range.local_size = required;
    range.local_size.resize(axes);
  }
  if (range.local_size.empty()) return range;
  check("local_size", range.local_size, std::to_string(axes));
  Range::Sizes whole = range.local_size;
  whole.resize(3, 1);
  if (!required.empty() && whole != required) {
    throw InputError(
        text(name, " requires the local size ", tuple_of(required), ", not ", tuple_of(range.local_size)));
  }
  for (std::size_t axis = 0; axis < axes; ++axis) {
    if (whole[axis] == 0 || range.global_size[axis] % whole[axis]) {
      throw InputError(text(name, ": global_size ", tuple_of(range.global_size),
                            " is not a multiple of local_size ", tuple_of(range.local_size)));
    }
  }
  return range;
}

const Entry& entry_of(const Program& program, const std::string& name) {
  std::vector<std::string> names;
  for (const Entry& entry : program.entries) {
    if (entry.name == name) return entry;
    names.push_back(entry.name);
  }
  throw InputError(
      text(program.name, " has no entry point \"", name, "\" (choose from ", join(names, ", "), ")"));
}

}  // namespace

Function::Function(Driver& driver, const Program& of, const std::string& entry_name)
    : program(of), entry(entry_of(program, entry_name)), handle(driver.function(program.code, entry)) {}

Kernel::Kernel(std::shared_ptr<Context> context, std::shared_ptr<Function> function)
    : context_(std::move(context)), function_(std::move(function)) {}

const std::string& Kernel::name() const {
  return function_->program.name;
}

const std::string& Kernel::origin() const {
  return function_->program.origin;
}

void Kernel::launch(const Range& range, const std::vector<Argument>& arguments) const {
  const Entry& entry = function_->entry;
  if (arguments.size() != entry.parameters.size()) {
    std::vector<std::string> signature;
    for (const Parameter& parameter : entry.parameters)
      signature.push_back(parameter.type + " " + parameter.name);
    throw InputError(text(name(), " takes ", signature.size(), " arguments (", join(signature, ", "),
                          "), not ", arguments.size()));
  }
  std::vector<std::string> packed(arguments.size());
  std::vector<Value> values;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Parameter& parameter = entry.parameters[i];
    try {
      values.push_back(converted(*context_, parameter, arguments[i], packed[i]));
    } catch (const InputError& error) {
      throw InputError(
          text(name(), ": argument ", i + 1, " (", parameter.type, " ", parameter.name, ") ", error.what()));
    }
  }
  Range whole = checked_range(name(), entry, range);
  if (std::count(whole.global_size.begin(), whole.global_size.end(), 0)) return;
  context_->driver->launch(function_->handle.get(), entry, values, whole);
  context_->driver->flush();
}

}  // namespace accel_ros
