#include "pocl.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>
#include <list>

#include "../machine.hpp"
#include "../text.hpp"

namespace accel_ros::detail {

namespace {

/// A fresh folder for PoCL's own cache, which it trusts blindly: a file cut short there crashes it.
class ScratchFolder {
 public:
  ScratchFolder() {
    fs::path root = cache_folder();
    int guard = locked(root, O_RDONLY, LOCK_EX);
    for (const fs::path& old : matching_files(root, "scratch-*")) {
      int lock = locked(old / "lock", O_CREAT | O_WRONLY, LOCK_EX | LOCK_NB);
      if (lock < 0) continue;  // its process lives
      remove(old);
      close(lock);
    }
    path = root / "scratch-XXXXXX";
    if (mkdtemp(path.data())) locked(path + "/lock", O_CREAT | O_WRONLY, LOCK_EX);
    close(guard);
  }

  ~ScratchFolder() {
    if (getpid() == owner_) remove(path);
  }

  std::string path;

 private:
  /// An open file that holds the lock, or -1.
  static int locked(const fs::path& file, int flags, int operation) {
    int descriptor = open(file.c_str(), flags | O_CLOEXEC, 0600);
    if (descriptor < 0 || flock(descriptor, operation) == 0) return descriptor;
    close(descriptor);
    return -1;
  }

  static void remove(const fs::path& folder) {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }

  pid_t owner_ = getpid();
};

/// The folder of the first pyopencl that brings drivers, in the places where Python would look.
fs::path wheel_folder() {
  std::vector<fs::path> places{command().parent_path().parent_path(), environment("VIRTUAL_ENV")};
  for (const fs::path& prefix : prefixes()) places.push_back(prefix);
  for (const std::string& folder : split(environment("PATH"), ':')) places.push_back(folder + "/..");
  places.insert(places.end(), {environment("HOME") + "/.local", "/usr/local"});
  for (const fs::path& place : places) {
    if (place.empty()) continue;
    std::vector<fs::path> found = matching_files(place, "lib/python3*/*-packages/pyopencl/.libs");
    if (!found.empty()) return found.back();
  }
  return {};
}

/// Sets these variables, and removes those with no value. setenv may free the list that another thread's
/// getenv is reading, and unsetenv moves its entries. So this makes a new list, and leaves the old one whole.
void change_environment(const std::map<std::string, std::string>& changes) {
  static auto& lists = *new std::list<std::vector<char*>>;  // a reader may be in any of them, until the end
  static auto& entries = *new std::list<std::string>;
  std::vector<char*>& list = lists.emplace_back();
  for (char** entry = environ; entry && *entry; ++entry) {
    if (!changes.count(std::string(*entry, std::strcspn(*entry, "=")))) list.push_back(*entry);
  }
  for (const auto& [name, value] : changes) {
    if (!value.empty()) list.push_back(entries.emplace_back(name + "=" + value).data());
  }
  list.push_back(nullptr);
  __atomic_store_n(&environ, list.data(), __ATOMIC_RELEASE);
}

bool has_flags(const std::string& flags) {
  for (const std::string& flag : split(flags, ' ')) {
    if (!cpu_flags().count(flag)) return false;
  }
  return true;
}

/// The processor to compile for, or null if the one that LLVM `named` agrees with the features.
const char* stand_in(const std::string& named) {
  const bool avx2 = has_flags("avx2 fma bmi1 bmi2 f16c movbe");
  const bool avx512 = avx2 && has_flags("avx512f avx512cd avx512dq avx512bw avx512vl");
  const bool named_has_avx512 = contains(
      " skylake-avx512 cascadelake cooperlake cannonlake icelake-client icelake-server tigerlake rocketlake "
      "sapphirerapids ",
      " " + named + " ");
  if (named != "generic" && named_has_avx512 == avx512) return nullptr;
  if (avx512 && has_flags("avx512vbmi avx512_vbmi2 avx512ifma avx512_vnni avx512_bitalg gfni")) {
    return "icelake-server";
  }
  if (avx512) return "skylake-avx512";
  return avx2 ? "haswell" : "x86-64";
}

}  // namespace

PoclSettings::PoclSettings() {
  static const ScratchFolder scratch;
  std::map<std::string, std::string> passing{{"POCL_CACHE_DIR", scratch.path},
                                             {"POCL_MAX_PTHREAD_COUNT", std::to_string(cpu_threads())}};
  passing["HWLOC_PLUGINS_PATH"] = "/dev/null";  // PoCL calls setenv for it, which is safe once it exists
  // Intel's GPU driver opens libraries in a way on which a sanitiser ends the process, GPU or none.
  if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace")) {
    passing.insert({{"NEOReadDebugKeys", "1"}, {"DisableDeepBind", "1"}});
  }
  std::map<std::string, std::string> settings;
  for (const auto& [name, value] : passing) {
    if (std::getenv(name.c_str())) continue;
    settings[name] = value;
    afterwards_[name] = "";
  }
  // Otherwise PoCL compiles and links a finished binary again for each new work-group size.
  if (!std::getenv("POCL_WORK_GROUP_SPECIALIZATION")) settings["POCL_WORK_GROUP_SPECIALIZATION"] = "0";
  // Khronos's loader cuts this list at its colons in place, and `accel-ros plan` must inherit all of it.
  afterwards_["OCL_ICD_FILENAMES"] = environment("OCL_ICD_FILENAMES");
  change_environment(settings);
}

PoclSettings::~PoclSettings() {
  change_environment(afterwards_);
}

std::vector<cl::Platform> platforms_of_wheels() {
  std::error_code ignored;
  std::string vendors = environment("OCL_ICD_VENDORS");
  fs::path folder = wheel_folder();
  if (folder.empty() || !(vendors.empty() || fs::is_directory(vendors, ignored))) return {};
  std::vector<cl::Platform> platforms;
  for (const fs::path& icd : matching_files(folder, "*.icd")) {
    // Each OpenCL object carries its driver's functions, so the system's loader can use this one's too.
    void* library = dlopen((folder / trimmed(read_file(icd).value_or(""))).c_str(), RTLD_LAZY | RTLD_LOCAL);
    void* look_up = library ? dlsym(library, "clGetExtensionFunctionAddress") : nullptr;
    if (!look_up) continue;
    void* list = reinterpret_cast<void* (*)(const char*)>(look_up)("clIcdGetPlatformIDsKHR");
    cl_platform_id platform = nullptr;
    if (list) reinterpret_cast<cl_int (*)(cl_uint, cl_platform_id*, cl_uint*)>(list)(1, &platform, nullptr);
    if (platform) platforms.emplace_back(platform);
  }
  return platforms;
}

void choose_processor(const cl::Device& device) {
  const std::string version = device.getInfo<CL_DEVICE_VERSION>();
  const std::size_t mark = version.find("-gnu-");
  const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
  if (!contains(platform.getInfo<CL_PLATFORM_VERSION>(), "PoCL 3.") || !contains(version, "-x86_64-") ||
      mark == std::string::npos) {
    return;
  }
  const std::string named = version.substr(mark + 5);
  const char* chosen = stand_in(named);
  if (!chosen) return;
  // The device object has the name just after the target triple. Through this file, a word that is no
  // pointer gives an error and not a fault.
  int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
  auto holds = [&](off_t address, const std::string& wanted) {
    std::string found(wanted.size(), ' ');
    return pread(memory, found.data(), found.size(), address) > 0 && found == wanted;
  };
  std::array<off_t, 256> words{};
  if (pread(memory, words.data(), sizeof words, reinterpret_cast<off_t>(device())) > 0) {
    for (std::size_t i = 1; i < words.size(); ++i) {
      if (holds(words[i - 1], "x86_64-") && holds(words[i], named + '\0')) {
        reinterpret_cast<const char**>(device())[i] = chosen;
        break;
      }
    }
  }
  close(memory);
}

}  // namespace accel_ros::detail
