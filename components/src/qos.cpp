#include "qos.hpp"

#include <rmw/qos_string_conversions.h>

#include "parameters.hpp"

namespace accel_ros::components {

QosOverrides declare_qos_overrides(rclcpp::Node& node, const std::string& topic, const std::string& role) {
  auto policy = [&](const std::string& name, const auto& unset) {
    return Declaration("qos_overrides." + topic + "." + role + "." + name, unset,
                       "The " + role + "'s " + name + "; the node chooses if this is empty or 0");
  };
  auto word = [&](const std::string& name, std::vector<std::string> choices) {
    choices.insert(choices.end(), {"system_default", ""});
    return read_once<std::string>(node, policy(name, "").among(choices));
  };
  auto number = [&](const std::string& name) {
    return read_once<std::int64_t>(node, policy(name, 0).within(0, 9e18));
  };
  const std::string reliability = word("reliability", {"reliable", "best_effort", "best_available"});
  const std::string durability = word("durability", {"transient_local", "volatile", "best_available"});
  const std::string history = word("history", {"keep_last", "keep_all"});
  const std::string liveliness = word("liveliness", {"automatic", "manual_by_topic", "best_available"});
  const std::int64_t depth = number("depth");
  const std::int64_t deadline = number("deadline");
  const std::int64_t lifespan = number("lifespan");
  const std::int64_t lease = number("liveliness_lease_duration");
  return [=](rclcpp::QoS qos) {
    if (depth) qos.keep_last(depth);
    if (!reliability.empty()) qos.reliability(rmw_qos_reliability_policy_from_str(reliability.c_str()));
    if (!durability.empty()) qos.durability(rmw_qos_durability_policy_from_str(durability.c_str()));
    if (!history.empty()) qos.history(rmw_qos_history_policy_from_str(history.c_str()));
    if (!liveliness.empty()) qos.liveliness(rmw_qos_liveliness_policy_from_str(liveliness.c_str()));
    if (deadline) qos.deadline(rclcpp::Duration::from_nanoseconds(deadline));
    if (lifespan) qos.lifespan(rclcpp::Duration::from_nanoseconds(lifespan));
    if (lease) qos.liveliness_lease_duration(rclcpp::Duration::from_nanoseconds(lease));
    return qos;
  };
}

rclcpp::QoS matching(const std::vector<rclcpp::TopicEndpointInfo>& publishers, std::size_t depth) {
  rclcpp::QoS qos(depth);
  if (!publishers.empty()) qos.transient_local();
  for (const rclcpp::TopicEndpointInfo& publisher : publishers) {
    const rclcpp::QoS& offer = publisher.qos_profile();
    if (offer.reliability() != rclcpp::ReliabilityPolicy::Reliable) qos.best_effort();
    if (offer.durability() != rclcpp::DurabilityPolicy::TransientLocal) qos.durability_volatile();
  }
  return qos;
}

rclcpp::IntraProcessSetting intra_process_for(const rclcpp::QoS& qos) {
  if (qos.durability() == rclcpp::DurabilityPolicy::Volatile &&
      qos.history() == rclcpp::HistoryPolicy::KeepLast) {
    return rclcpp::IntraProcessSetting::Enable;
  }
  return rclcpp::IntraProcessSetting::Disable;
}

}  // namespace accel_ros::components
