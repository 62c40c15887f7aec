#include "parameters.hpp"

#include <accel_ros/error.hpp>
#include <algorithm>
#include <rcpputils/join.hpp>
#include <sstream>

namespace accel_ros::components {

Declaration Declaration::within(double low, double high) && {
  bounds = {low, high};
  return std::move(*this);
}

Declaration Declaration::among(std::vector<std::string> words) && {
  choices = std::move(words);
  return std::move(*this);
}

Declaration Declaration::fixed() && {
  is_fixed = true;
  return std::move(*this);
}

rclcpp::ParameterValue Declaration::checked(const rclcpp::ParameterValue& value) const {
  const bool is_integer = value.get_type() == rclcpp::PARAMETER_INTEGER;
  if (is_integer && initial.get_type() == rclcpp::PARAMETER_DOUBLE) {
    return checked(rclcpp::ParameterValue(static_cast<double>(value.get<std::int64_t>())));
  }
  std::ostringstream wanted;
  if (value.get_type() != initial.get_type()) {
    wanted << "of type " << rclcpp::to_string(initial.get_type());
  } else if (bounds) {
    const double number = is_integer ? value.get<std::int64_t>() : value.get<double>();
    if (!(bounds->first <= number && number <= bounds->second)) {
      wanted << "from " << bounds->first << " to " << bounds->second;
    }
  } else if (!choices.empty() && !std::count(choices.begin(), choices.end(), value.get<std::string>())) {
    wanted << "one of " << rcpputils::join(choices, ", ");
  }
  if (wanted.str().empty()) return value;
  throw InputError("parameter \"" + name + "\" must be " + wanted.str() + ", not " +
                   rclcpp::to_string(value));
}

rclcpp::ParameterValue Declaration::declare(rclcpp::Node& node) const {
  if (node.has_parameter(name))
    return node.get_parameter(name).get_parameter_value();  // two inputs on one topic
  const auto& overrides = node.get_node_parameters_interface()->get_parameter_overrides();
  const rclcpp::ParameterValue value = checked(overrides.count(name) ? overrides.at(name) : initial);
  rcl_interfaces::msg::ParameterDescriptor descriptor;
  descriptor.description = description;
  descriptor.read_only = is_fixed;
  descriptor.dynamic_typing = initial.get_type() == rclcpp::PARAMETER_DOUBLE;
  if (!choices.empty()) descriptor.additional_constraints = "One of " + rcpputils::join(choices, ", ");
  if (bounds && descriptor.dynamic_typing) {
    descriptor.floating_point_range.resize(1);
    descriptor.floating_point_range[0].set__from_value(bounds->first).set__to_value(bounds->second);
  } else if (bounds) {
    descriptor.integer_range.resize(1);
    descriptor.integer_range[0].set__from_value(bounds->first).set__to_value(bounds->second);
  }
  return node.declare_parameter(name, value, descriptor, true);
}

}  // namespace accel_ros::components
