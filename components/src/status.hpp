// What a component says about itself, in its log and on /diagnostics.
#pragma once

#include <accel_ros/plan.hpp>
#include <chrono>
#include <deque>
#include <diagnostic_msgs/msg/diagnostic_status.hpp>
#include <map>
#include <mutex>
#include <rclcpp/logger.hpp>
#include <string>

namespace accel_ros::components {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// Any thread may use it.
class Status {
 public:
  explicit Status(rclcpp::Logger logger) : logger_(std::move(logger)) {}

  void processed(const Timing& timing, double publish_seconds);
  void reject(const std::string& why);
  void drop(std::size_t frames, const std::string& why);
  /// Logs a problem and shows it for a while. Texts that differ only in numbers are one problem.
  void warn(const std::string& text, Clock::duration shown_for = 5s);
  /// Adds a key to the diagnostics.
  void set(const std::string& key, const std::string& value);

  diagnostic_msgs::msg::DiagnosticStatus report(const std::string& name);

 private:
  struct Problem {
    std::string text;
    Clock::time_point until;
    Clock::time_point logged_at;
  };

  const rclcpp::Logger logger_;
  std::mutex mutex_;
  std::size_t processed_ = 0;
  std::size_t dropped_ = 0;
  std::size_t rejected_ = 0;
  std::deque<std::array<double, 4>> recent_seconds_;  // of each phase of the latest frames
  std::map<std::string, Problem> problems_;
  std::map<std::string, std::string> values_;
  Clock::time_point reported_at_ = Clock::now();
  std::size_t processed_by_then_ = 0;
};

}  // namespace accel_ros::components
