#include "machine.hpp"

#if !__has_include(<openssl/sha.h>)
#error "accel_ros::runtime needs OpenSSL's headers: apt install libssl-dev"
#endif
#include <glob.h>
#include <openssl/sha.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "accel_ros/error.hpp"
#include "text.hpp"

namespace accel_ros::detail {

namespace {

std::vector<fs::path> sourced_prefixes() {
  std::vector<fs::path> found;
  for (const std::string& entry : split(environment("AMENT_PREFIX_PATH"), ':')) {
    found.push_back((fs::absolute(entry) / "").lexically_normal().parent_path());
  }
  return found;
}

/// The whole processors in a cgroup's "QUOTA PERIOD", or 0 if it sets no limit.
long quota_of(const std::string& setting) {
  long quota = 0;
  long period = 0;
  std::istringstream(setting) >> quota >> period;
  if (quota <= 0 || period <= 0) return 0;
  return std::max(1L, quota / period);
}

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::optional<std::string> read_file(const fs::path& path) {
  std::error_code error;
  std::ifstream file;
  if (fs::is_regular_file(path, error)) file.open(path, std::ios::binary);
  if (!file.is_open()) return {};
  std::string data;
  if (auto size = fs::file_size(path, error); !error) data.reserve(size);  // those in /proc claim 0
  std::vector<char> chunk(1 << 16);
  while (file.read(chunk.data(), chunk.size()) || file.gcount()) data.append(chunk.data(), file.gcount());
  if (file.bad()) return {};
  return data;
}

std::vector<fs::path> matching_files(const fs::path& folder, const std::string& pattern) {
  std::string escaped;
  for (char letter : folder.string()) {
    if (contains("*?[\\", {letter})) escaped += '\\';
    escaped += letter;
  }
  glob_t found{};
  glob((escaped + "/" + pattern).c_str(), 0, nullptr, &found);
  std::vector<fs::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::string sha256(std::string_view data) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(data.data()), data.size(), digest);
  return hexadecimal(digest, sizeof digest);
}

std::string architecture() {
  utsname system{};
  uname(&system);
  return system.machine;
}

const std::set<std::string>& cpu_flags() {
  static const std::set<std::string> flags = []() -> std::set<std::string> {
    std::ifstream file("/proc/cpuinfo");
    for (std::string line; std::getline(file, line);) {
      if (starts_with(line, "flags") || starts_with(line, "Features")) {
        std::vector<std::string> words = split(line.substr(line.find(':') + 1), ' ');
        return {words.begin(), words.end()};
      }
    }
    return {};
  }();
  return flags;
}

int cpu_threads() {
  cpu_set_t allowed;
  long threads = sysconf(_SC_NPROCESSORS_ONLN);
  if (sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0) threads = CPU_COUNT(&allowed);
  const fs::path cgroup = "/sys/fs/cgroup";
  auto content = [](const fs::path& path) { return read_file(path).value_or(""); };
  std::vector<std::string> settings{
      content(cgroup / "cpu.max"),
      content(cgroup / "cpu/cpu.cfs_quota_us") + " " + content(cgroup / "cpu/cpu.cfs_period_us")};
  std::string membership = content("/proc/self/cgroup");
  if (std::size_t at = membership.rfind("::/"); at != std::string::npos) {
    for (fs::path own = trimmed(membership.substr(at + 3)); own.has_relative_path();
         own = own.parent_path()) {
      settings.push_back(content(cgroup / own / "cpu.max"));
    }
  }
  for (const std::string& setting : settings) {
    if (long quota = quota_of(setting)) threads = std::min(threads, quota);
  }
  return static_cast<int>(threads);
}

fs::path cache_folder() {
  fs::path home = environment("XDG_CACHE_HOME");
  if (home.empty()) home = environment("HOME") + "/.cache";
  fs::path wanted = environment("ACCEL_ROS_CACHE");
  if (wanted.empty()) wanted = home / "accel_ros";
  std::error_code ignored;
  fs::path spare = fs::temp_directory_path(ignored) / text("accel_ros-cache-", getuid());
  for (const fs::path& folder : {wanted, spare}) {
    if (fs::create_directories(folder, ignored)) fs::permissions(folder, fs::perms::owner_all, ignored);
    struct stat status {};
    if (!fs::is_directory(folder, ignored) || access(folder.c_str(), W_OK) ||
        lstat(folder.c_str(), &status)) {
      continue;
    }
    // The cache holds machine code, so one in a shared place must be this user's own.
    if (folder == wanted || status.st_uid == getuid()) return fs::absolute(folder);
  }
  throw Error(text("cannot write to ", wanted.string(), " or ", spare.string(),
                   "; set ACCEL_ROS_CACHE to a writable folder"));
}

fs::path command() {
  std::vector<fs::path> candidates;
  for (const std::string& folder : split(environment("PATH"), ':'))
    candidates.push_back(folder + "/accel-ros");
  for (const fs::path& prefix : sourced_prefixes()) candidates.push_back(prefix / "bin/accel-ros");
#ifdef ACCEL_ROS_COMMAND  // where CMake found it
  candidates.push_back(ACCEL_ROS_COMMAND);
#endif
  for (const fs::path& path : candidates) {
    if (access(path.c_str(), X_OK) == 0) return fs::absolute(path);
  }
  return {};
}

std::vector<fs::path> prefixes() {
  std::vector<fs::path> found = sourced_prefixes();
  fs::path own = command().parent_path().parent_path();
  if (!own.empty() && std::find(found.begin(), found.end(), own) == found.end()) found.push_back(own);
  try {
    found.push_back(cache_folder() / "prefix");  // it takes the artefacts of read-only prefixes
  } catch (const Error&) {
  }
  return found;
}

std::string selected_firmware() {
  if (std::string named = environment("ACCEL_ROS_FIRMWARE"); !named.empty()) return named;
  // A prefix is WORKSPACE/install, WORKSPACE/install/PACKAGE, or an installed bundle.
  std::vector<fs::path> workspaces{"."};
  for (const fs::path& prefix : sourced_prefixes()) {
    workspaces.insert(workspaces.end(), {prefix, prefix.parent_path(), prefix.parent_path().parent_path()});
  }
  for (const fs::path& workspace : workspaces) {
    std::error_code error;
    fs::path selected = fs::read_symlink(workspace / "acceleration/firmware/select", error);
    if (!error) return selected.filename();
  }
  return "";
}

}  // namespace accel_ros::detail
