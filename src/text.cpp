#include "text.hpp"

#include <cstdio>
#include <utility>

#include "accel_ros/error.hpp"

namespace accel_ros {

namespace {
thread_local std::function<void(const std::string&)> warning_handler;
}

WarningHandler::WarningHandler(std::function<void(const std::string&)> handle)
    : outer_(std::exchange(warning_handler, std::move(handle))) {}

WarningHandler::~WarningHandler() {
  warning_handler = std::move(outer_);
}

namespace detail {

void warn(const std::string& message) {
  if (warning_handler) {
    warning_handler(message);
  } else {
    std::fprintf(stderr, "WARNING: %s\n", message.c_str());
  }
}

std::string join(const std::vector<std::string>& parts, const std::string& between) {
  std::string whole;
  for (const std::string& part : parts) {
    if (&part != &parts.front()) whole += between;
    whole += part;
  }
  return whole;
}

/// Empty parts are left out.
std::vector<std::string> split(const std::string& whole, char between) {
  std::vector<std::string> parts;
  std::istringstream in(whole);
  for (std::string part; std::getline(in, part, between);) {
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

std::string lower(std::string given) {
  for (char& letter : given) letter = std::tolower(letter, std::locale::classic());
  return given;
}

std::string trimmed(const std::string& given) {
  const char* blanks = " \t\r\n";
  std::size_t first = given.find_first_not_of(blanks);
  if (first == std::string::npos) return "";
  return given.substr(first, given.find_last_not_of(blanks) + 1 - first);
}

std::string hexadecimal(const unsigned char* bytes, std::size_t count) {
  const char* digits = "0123456789abcdef";
  std::string out;
  for (std::size_t i = 0; i < count; ++i) out += {digits[bytes[i] >> 4], digits[bytes[i] & 15]};
  return out;
}

}  // namespace detail
}  // namespace accel_ros
