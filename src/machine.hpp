// What the runtime may use of this machine, and where things are installed on it.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace accel_ros::detail {

namespace fs = std::filesystem;

/// Empty if it is not set.
std::string environment(const char* name);
/// Nothing if the file cannot be read.
std::optional<std::string> read_file(const fs::path& path);
/// The paths below `folder` that match, in order of name.
std::vector<fs::path> matching_files(const fs::path& folder, const std::string& pattern);
std::string sha256(std::string_view data);

/// As `uname -m` says.
std::string architecture();
const std::set<std::string>& cpu_flags();
/// How many threads this process can keep busy, given its affinity and every CPU quota above it.
int cpu_threads();

/// `ACCEL_ROS_CACHE`, else the user's cache folder, else a private temporary one.
fs::path cache_folder();
/// The `accel-ros` command; empty if there is none.
fs::path command();
/// The ament prefixes, overlays first.
std::vector<fs::path> prefixes();
/// `ACCEL_ROS_FIRMWARE`, else what the current folder or a sourced workspace has selected; or empty.
std::string selected_firmware();

}  // namespace accel_ros::detail
