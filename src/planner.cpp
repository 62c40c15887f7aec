#include "planner.hpp"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <fstream>
#include <thread>

namespace accel_ros::detail {

namespace {

constexpr std::chrono::minutes kPlanningLimit{15};
constexpr int kInputErrorStatus = 2;

/// A process in a group of its own, so that Ctrl-C is the parent's to handle. Its output is kept.
class Child {
 public:
  explicit Child(std::vector<std::string> words) : output_(memfd_create("accel-ros", MFD_CLOEXEC)) {
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output_, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output_, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);  // DDS leaves its sockets open
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t settings;
    posix_spawnattr_init(&settings);
    posix_spawnattr_setsigmask(&settings, &none);
    posix_spawnattr_setsigdefault(&settings, &all);
    posix_spawnattr_setflags(&settings,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int error = posix_spawn(&id_, arguments[0], &files, &settings, arguments.data(), environ);
    posix_spawnattr_destroy(&settings);
    posix_spawn_file_actions_destroy(&files);
    if (error) {
      close(output_);
      throw Error(text("cannot start ", words[0], ": ", std::strerror(error)));
    }
  }

  Child(const Child&) = delete;

  ~Child() {
    if (!has_ended()) {
      kill(-id_, SIGKILL);
      waitpid(id_, nullptr, 0);
    }
    close(output_);
  }

  /// In a process that ignores SIGCHLD the status is lost, and stays 0.
  bool has_ended() {
    if (!ended_) ended_ = waitpid(id_, &status_, WNOHANG) != 0;
    return ended_;
  }

  int status() const { return status_; }

  std::string last_words() const {
    std::string words(8000, '\0');
    off_t start = std::max<off_t>(0, lseek(output_, 0, SEEK_END) - words.size());
    words.resize(std::max<ssize_t>(0, pread(output_, words.data(), words.size(), start)));
    return trimmed(words);
  }

 private:
  int output_;
  pid_t id_ = 0;
  int status_ = 0;
  bool ended_ = false;
};

[[noreturn]] void throw_failure_of(const Child& child) {
  std::string words = child.last_words();
  const std::string own = "accel-ros: ";
  std::size_t start = ("\n" + words).find("\n" + own);
  if (start != std::string::npos) {
    words.erase(0, start + own.size());
    if (WEXITSTATUS(child.status()) == kInputErrorStatus) throw InputError(words);
    throw Error(words);
  }
  std::string cause = text("status ", WEXITSTATUS(child.status()));
  if (WIFSIGNALED(child.status())) cause = strsignal(WTERMSIG(child.status()));
  throw Error(trimmed(text("`accel-ros plan` crashed (", cause, ")\n", words)));
}

/// Names resolve through the sourced workspace, and schedules depend on the number of threads.
fs::path cache_path(const Json& request) {
  std::string key = text(dumped(request), '\n', command().string(), '\n', environment("AMENT_PREFIX_PATH"),
                         '\n', selected_firmware(), '\n', cpu_threads());
  return cache_folder() / "plans" / sha256(key).substr(0, 32);
}

/// As accel_ros/builder/stamp.py has it.
Json state_of(const std::string& file) {
  struct stat status {};
  if (stat(file.c_str(), &status)) return Json::array();
  return Json::array(
      {status.st_ino, status.st_size, status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec});
}

Json with_warnings_given(Json answer) {
  for (const Json& warning : answer.value("warnings", Json::array())) warn(warning);
  return answer;
}

}  // namespace

Json ask(const Json& request, const std::atomic<bool>* cancelled) {
  fs::path program = command();
  if (program.empty()) {
    throw Error("the command `accel-ros` is not on PATH. Source the workspace, or activate its environment.");
  }
  fs::path path = cache_path(request);
  Child child({program, "plan", "--request", dumped(request), "-o", path});
  auto limit = std::chrono::steady_clock::now() + kPlanningLimit;
  while (!child.has_ended()) {
    if (cancelled && *cancelled) throw Error("planning was cancelled");
    if (std::chrono::steady_clock::now() > limit) {
      throw Error(text("`accel-ros plan` did not finish within ", kPlanningLimit.count(), " minutes"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (child.status() != 0 || contains("\n" + child.last_words(), "\naccel-ros: ")) throw_failure_of(child);
  return with_warnings_given(read_document(path, kPlan));
}

std::optional<Json> cached_answer(const Json& request) {
  fs::path path = cache_path(request);
  if (access(path.c_str(), F_OK)) return {};
  try {
    Json answer = read_document(path, kPlan);
    const Json& files = answer["files"];
    for (auto file = files.begin(); file != files.end(); ++file) {
      if (state_of(file.key()) != *file) return {};
    }
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // the least recently used go when the cache is full
    return with_warnings_given(std::move(answer));
  } catch (const InputError&) {
    warn(text("the cached plan ", path.string(), " is damaged; planning again"));
    return {};
  }
}

std::optional<Json> stored_answer(const Json& request) {
  for (const fs::path& prefix : prefixes()) {
    for (const fs::path& path : matching_files(prefix, "share/*/plans/*.plan")) {
      Json answered = request_in(path);
      if (answered.is_null()) {
        warn(text(path.string(), ": the plan is damaged; ", kPlan.remedy));
        continue;
      }
      Json merged = answered;
      merged.update(request);
      try {
        if (merged == answered) return with_warnings_given(read_document(path, kPlan));
      } catch (const InputError& error) {
        warn(error.what());
      }
    }
  }
  return {};
}

Json request_in(const fs::path& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  std::getline(file, line);
  Json start = Json::parse("{" + line + "\"\": 0}", nullptr, false);
  if (!start.contains("request") || !start["request"].is_object()) return nullptr;
  return start["request"];
}

}  // namespace accel_ros::detail
