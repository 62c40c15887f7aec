// Chooses QoS that connects, and lets the `qos_overrides` parameters overrule it.
#pragma once

#include <functional>
#include <rclcpp/node.hpp>
#include <string>

namespace accel_ros::components {

using QosOverrides = std::function<rclcpp::QoS(rclcpp::QoS)>;

/// Declares the parameters for the "publisher" or "subscription" of a resolved topic. rclcpp's own
/// overriding fixes every policy at the first subscription, but ours follow the publishers.
QosOverrides declare_qos_overrides(rclcpp::Node& node, const std::string& topic, const std::string& role);

/// The strongest policies that every publisher offers.
rclcpp::QoS matching(const std::vector<rclcpp::TopicEndpointInfo>& publishers, std::size_t depth);

/// On wherever it can be, whatever the node's options say. Early Jazzy throws for a latched topic.
rclcpp::IntraProcessSetting intra_process_for(const rclcpp::QoS& qos);

}  // namespace accel_ros::components
