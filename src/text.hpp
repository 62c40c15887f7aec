// The making of messages, and where warnings go.
#pragma once

#include <sstream>
#include <string>
#include <vector>

namespace accel_ros::detail {

template <typename... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

std::string join(const std::vector<std::string>& parts, const std::string& between);
std::vector<std::string> split(const std::string& whole, char between);
std::string lower(std::string given);
std::string trimmed(const std::string& given);
std::string hexadecimal(const unsigned char* bytes, std::size_t count);

inline bool starts_with(const std::string& whole, const std::string& start) {
  return whole.rfind(start, 0) == 0;
}

inline bool contains(const std::string& whole, const std::string& part) {
  return whole.find(part) != std::string::npos;
}

/// To this thread's WarningHandler, or else to standard error.
void warn(const std::string& message);

}  // namespace accel_ros::detail
