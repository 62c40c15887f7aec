#include "status.hpp"

#include <algorithm>
#include <iomanip>
#include <rclcpp/logging.hpp>
#include <sstream>
#include <utility>

namespace accel_ros::components {

namespace {

constexpr const char* kPhases[] = {"upload_ms", "compute_ms", "download_ms", "publish_ms"};
constexpr std::size_t kRecentFrames = 100;  // that a phase's time is the median of
constexpr auto kRepeatAfter = 30s;          // how often the log repeats a problem that goes on

/// The numbers in a name, such as /camera2 or rgb8, stay.
std::string without_numbers(const std::string& text) {
  std::string kind;
  bool in_name = false;
  for (unsigned char letter : text) {
    if (!std::isdigit(letter)) in_name = std::isalpha(letter) || letter == '_' || letter == '/';
    if (in_name || !std::isdigit(letter)) kind += letter;
  }
  return kind;
}

std::string fixed(double value, int decimals) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out << std::fixed << std::setprecision(decimals) << value;
  return out.str();
}

}  // namespace

void Status::processed(const Timing& timing, double publish_seconds) {
  std::lock_guard lock(mutex_);
  ++processed_;
  recent_seconds_.push_back({timing.upload, timing.compute, timing.download, publish_seconds});
  if (recent_seconds_.size() > kRecentFrames) recent_seconds_.pop_front();
}

void Status::reject(const std::string& why) {
  warn(why);
  std::lock_guard lock(mutex_);
  ++rejected_;
}

void Status::drop(std::size_t frames, const std::string& why) {
  if (frames == 0) return;
  if (!why.empty()) warn("dropping frames: " + why);
  std::lock_guard lock(mutex_);
  dropped_ += frames;
}

void Status::warn(const std::string& text, Clock::duration shown_for) {
  const auto now = Clock::now();
  std::lock_guard lock(mutex_);
  auto [known, is_new] = problems_.try_emplace(without_numbers(text));
  Problem& problem = known->second;
  problem.text = text;
  problem.until = now + shown_for;
  if (is_new || now - problem.logged_at > kRepeatAfter) {
    problem.logged_at = now;
    RCLCPP_WARN(logger_, "%s", text.c_str());
  }
}

void Status::set(const std::string& key, const std::string& value) {
  std::lock_guard lock(mutex_);
  values_[key] = value;
}

diagnostic_msgs::msg::DiagnosticStatus Status::report(const std::string& name) {
  const auto now = Clock::now();
  std::lock_guard lock(mutex_);
  diagnostic_msgs::msg::DiagnosticStatus status;
  status.name = name;
  status.hardware_id = values_["device"];
  for (auto problem = problems_.begin(); problem != problems_.end();) {
    if (problem->second.until < now) {
      problem = problems_.erase(problem);
      continue;
    }
    if (!status.message.empty()) status.message += "; ";
    status.message += (problem++)->second.text;
  }
  status.level = problems_.empty() ? status.OK : status.WARN;
  if (problems_.empty()) status.message = "OK";

  auto add = [&](const std::string& key, const std::string& value) {
    status.values.emplace_back().set__key(key).set__value(value);
  };
  add("processed", std::to_string(processed_));
  add("dropped", std::to_string(dropped_));
  add("rejected", std::to_string(rejected_));
  const std::chrono::duration<double> interval = now - std::exchange(reported_at_, now);
  add("rate_hz", fixed((processed_ - std::exchange(processed_by_then_, processed_)) / interval.count(), 1));
  for (std::size_t phase = 0; phase < std::size(kPhases); ++phase) {
    std::vector<double> seconds;
    for (const auto& frame : recent_seconds_) seconds.push_back(frame[phase]);
    std::sort(seconds.begin(), seconds.end());
    add(kPhases[phase], fixed(seconds.empty() ? 0 : 1e3 * seconds[seconds.size() / 2], 3));
  }
  for (const auto& [key, value] : values_) add(key, value);
  return status;
}

}  // namespace accel_ros::components
