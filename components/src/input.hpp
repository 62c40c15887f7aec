// A subscription that exists only while it is wanted, with QoS that follows the publishers.
#pragma once

#include <atomic>
#include <optional>
#include <rclcpp/node.hpp>

#include "qos.hpp"
#include "status.hpp"

namespace accel_ros::components {

class Source {
 public:
  /// `receive` takes a shared pointer to the const `Message`. With that, rclcpp copies no intra-process
  /// message, even for several subscribers.
  template <typename Message, typename Pointer, typename Receive>
  static Source of(rclcpp::Node& node, const std::string& name, std::size_t depth, Receive receive) {
    Source source(node, name, depth);
    source.subscribe_ = [&node, name, receive, last = source.last_](const rclcpp::QoS& qos) {
      rclcpp::SubscriptionOptions options;
      options.use_intra_process_comm = intra_process_for(qos);
      std::function<void(Pointer, const rclcpp::MessageInfo&)> callback =
          [receive, last](Pointer message, const rclcpp::MessageInfo& info) {
            last->time = Clock::now();
            last->was_intra_process = info.get_rmw_message_info().from_intra_process;
            receive(std::move(message));
          };
      return node.create_subscription<Message>(name, qos, callback, options);
    };
    return source;
  }

  /// Subscribes, again if the publishers' QoS has changed, or unsubscribes.
  void follow(bool wanted);

  /// How the last message came.
  std::string transport() const;

  /// The epoch, if nothing has ever arrived.
  Clock::time_point heard_at() const { return last_->time; }

  std::string topic;  // resolved
  std::size_t publishers = 0;
  bool is_camera_info = false;

 private:
  struct Arrival {
    std::atomic<Clock::time_point> time{Clock::time_point{}};
    std::atomic<bool> was_intra_process{false};
  };

  Source(rclcpp::Node& node, const std::string& name, std::size_t depth);

  rclcpp::Node& node_;
  std::size_t depth_;
  QosOverrides overrides_;
  std::function<rclcpp::SubscriptionBase::SharedPtr(const rclcpp::QoS&)> subscribe_;
  std::shared_ptr<Arrival> last_ = std::make_shared<Arrival>();
  std::optional<rclcpp::QoS> qos_;
  rclcpp::SubscriptionBase::SharedPtr subscription_;
};

/// The topic's full name, after remapping.
std::string resolved(rclcpp::Node& node, const std::string& name);
bool is_remapped(rclcpp::Node& node, const std::string& name);
/// The topic `camera_info` beside a resolved topic.
std::string camera_info_beside(const std::string& topic);

}  // namespace accel_ros::components
