#include "input.hpp"

namespace accel_ros::components {

Source::Source(rclcpp::Node& node, const std::string& name, std::size_t depth)
    : topic(resolved(node, name)),
      node_(node),
      depth_(depth),
      overrides_(declare_qos_overrides(node, topic, "subscription")) {}

void Source::follow(bool wanted) {
  if (!wanted) {
    subscription_.reset();
    return;
  }
  const auto offers = node_.get_publishers_info_by_topic(topic);
  publishers = offers.size();
  const rclcpp::QoS qos = overrides_(matching(offers, depth_));
  if (subscription_ && qos == qos_) return;
  subscription_.reset();
  subscription_ = subscribe_(qos);
  qos_ = qos;
}

std::string Source::transport() const {
  if (!subscription_) return "not subscribed";
  if (publishers == 0) return "no publisher";
  return last_->was_intra_process ? "intra-process" : "DDS";
}

std::string resolved(rclcpp::Node& node, const std::string& name) {
  return node.get_node_topics_interface()->resolve_topic_name(name);
}

bool is_remapped(rclcpp::Node& node, const std::string& name) {
  return resolved(node, name) != node.get_node_topics_interface()->resolve_topic_name(name, true);
}

std::string camera_info_beside(const std::string& topic) {
  return topic.substr(0, topic.rfind('/')) + "/camera_info";
}

}  // namespace accel_ros::components
