// Declares parameters by the Python nodes' rules.
#pragma once

#include <optional>
#include <rclcpp/node.hpp>
#include <string>
#include <vector>

namespace accel_ros::components {

/// A parameter has its default's type, but an integer is accepted for a double.
struct Declaration {
  template <typename Value>
  Declaration(std::string parameter, const Value& value, std::string meaning)
      : name(std::move(parameter)), initial(value), description(std::move(meaning)) {}

  Declaration within(double low, double high) &&;
  Declaration among(std::vector<std::string> words) &&;
  /// It is read at start-up, and cannot change.
  Declaration fixed() &&;

  /// Throws an InputError that names the parameter, or returns the value in the default's type.
  rclcpp::ParameterValue checked(const rclcpp::ParameterValue& value) const;

  /// Returns the checked value.
  rclcpp::ParameterValue declare(rclcpp::Node& node) const;

  std::string name;
  rclcpp::ParameterValue initial;
  std::string description;
  std::optional<std::pair<double, double>> bounds;
  std::vector<std::string> choices;
  bool is_fixed = false;
};

/// Declares a parameter that is read at start-up, and returns its value.
template <typename Value>
Value read_once(rclcpp::Node& node, Declaration declaration) {
  return std::move(declaration).fixed().declare(node).get<Value>();
}

}  // namespace accel_ros::components
