// Publishes a pipeline's output as the message of its kind, as accel_ros/formats/results.py makes it.
#pragma once

#include <accel_ros/plan.hpp>
#include <rclcpp/node.hpp>

#include "backlog.hpp"
#include "frame.hpp"

namespace accel_ros::components {

class Target {
 public:
  struct Settings {
    Description::Output output;  // whose name is the topic
    std::string camera_topic;    // where an image's CameraInfo goes, if it has one
  };

  /// With `adapts`, an image stays on the device for our other components.
  Target(rclcpp::Node& node, const Settings& settings, std::size_t depth, bool adapts);

  bool has_listener() const;
  Delivery delivery(const Port& port) const;
  /// `input` is the first input, which a plan may pass on. It is moved from if nothing else needs it.
  void publish(Output output, const std_msgs::msg::Header& header, Frame& input, bool input_is_free) const;

  const rclcpp::PublisherBase& publisher() const { return *publisher_; }

 private:
  template <typename Message>
  rclcpp::Publisher<Message>& as() const {
    return static_cast<rclcpp::Publisher<Message>&>(*publisher_);
  }

  /// Publishes the messages that `make` makes of an output and a header.
  template <typename Message, typename Make>
  void advertise_as(rclcpp::Node& node, const std::string& topic, std::size_t depth, Make make);

  void publish_image(Output output, const std_msgs::msg::Header& header, Frame& input,
                     bool input_is_free) const;

  bool adapts_ = false;
  std::function<void(Output, const std_msgs::msg::Header&)> send_;  // for all but images
  rclcpp::PublisherBase::SharedPtr publisher_;
  rclcpp::Publisher<CameraInfo>::SharedPtr infos_;
};

Calibration calibration_of(const CameraInfo& info);

}  // namespace accel_ros::components
