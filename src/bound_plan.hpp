// A plan with its kernels loaded and its tables on the device. accel_ros/runtime/plan.py explains the parts.
#pragma once

#include "accel_ros/plan.hpp"
#include "context.hpp"
#include "document.hpp"
#include "recordings.hpp"

namespace accel_ros::detail {

struct BoundPlan {
  struct Slot {
    std::size_t nbytes = 0;
    Buffer table;                  // if it is constant
    bool needs_alignment = false;  // a hand-written kernel may read it through vector pointers
    Residence residence = Residence::device;
  };

  struct Operand {
    std::optional<std::size_t> slot;
    std::string bytes;
    std::size_t local = 0;
  };

  /// A launch, or without a function the filling of its one operand with zeros.
  struct Command {
    std::shared_ptr<Function> function;
    std::vector<Operand> operands;
    Range range;
    std::size_t nbytes = 0;
  };

  /// Where a port's bytes are.
  struct Place {
    std::size_t slot;
    std::size_t nbytes;
    std::optional<std::size_t> count;  // the slot of an int32 that says how much of the last axis is filled
  };

  /// Throws an InputError if the plan is for another device or needs Python. `name` is for the messages.
  BoundPlan(std::shared_ptr<Context> owner, const std::string& name, const Json& document);

  std::shared_ptr<Context> context;
  std::vector<Slot> slots;
  std::vector<Command> commands;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Place> input_places;
  std::vector<Place> output_places;
  bool tuned = true;
  mutable Recordings recordings;
};

}  // namespace accel_ros::detail
