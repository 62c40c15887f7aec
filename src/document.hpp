// Reads what Python writes for us: JSON whose first line has a format, and the SHA-256 of all after it.
#pragma once

#if !__has_include(<nlohmann/json.hpp>)
#error "accel_ros::runtime needs nlohmann's JSON library: apt install nlohmann-json3-dev"
#endif
#include <nlohmann/json.hpp>

#include "accel_ros/error.hpp"
#include "accel_ros/image.hpp"
#include "machine.hpp"
#include "signature.hpp"
#include "text.hpp"

namespace accel_ros::detail {

using Json = nlohmann::json;

/// What a document is, and how to get a good one, for the messages.
struct Kind {
  const char* noun;
  const char* remedy;
};

constexpr Kind kPlan{"plan", "make it again with `accel-ros plan`"};

/// Throws an InputError unless the file is whole.
Json read_document(const fs::path& path, const Kind& kind);

/// Calls `parse`, and turns a missing or mistyped member into an InputError.
template <typename Parse>
auto parsing(const std::string& place, const Kind& kind, const Parse& parse) {
  auto malformed = [&](const std::exception& error) {
    return InputError(text(place, ": the ", kind.noun, " is malformed (", error.what(), "); ", kind.remedy));
  };
  try {
    return parse();
  } catch (const Json::exception& error) {
    throw malformed(error);
  } catch (const std::logic_error& error) {
    throw malformed(error);
  }
}

/// The same on every run, and never failing: a name in a message may not be UTF-8.
std::string dumped(const Json& value);
/// JSON has no infinity, so the largest double stands for it.
double number_from(const Json& number);
Json number_json(double number);
std::string from_base64(const Json& encoded);
std::vector<Entry> entries_from(const Json& entries);
/// A program as the answers of `accel-ros plan` hold it.
Binary binary_from(const Json& program);
Calibration calibration_from(const Json& fields);
Json calibration_json(const Calibration& camera);

}  // namespace accel_ros::detail
