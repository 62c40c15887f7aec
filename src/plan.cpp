// Runs a plan. All that can be settled was settled at loading, so a frame only takes memory and launches.
#include "accel_ros/plan.hpp"

#include <algorithm>
#include <chrono>

#include "bound_plan.hpp"

namespace accel_ros {

using namespace detail;

namespace {

constexpr std::size_t kVectorAlignment = 128;  // bytes: OpenCL's widest type
constexpr std::size_t kMostSlack = 4;          // how many times its own size an output may keep allocated

/// The memory of one frame. Scratch returns to the pool with it, since its next user is queued behind.
class Frame {
 public:
  explicit Frame(const BoundPlan& plan)
      : plan_(plan), context_(*plan.context), buffers_(plan.slots.size()), wrapped_(plan.slots.size()) {}

  /// After an error, the device must be done with the caller's memory before the caller goes on.
  ~Frame() {
    try {
      if (uses_host_memory_) context_.driver->finish();
    } catch (const Error&) {
    }
  }

  void put(std::size_t number, const Input& input) {
    const Port& port = plan_.inputs[number];
    const BoundPlan::Place& place = plan_.input_places[number];
    const auto* view = std::get_if<ImageView>(&input);
    ImageFormat format = view ? view->checked_format() : std::get<DeviceImage>(input).format;
    if (!(format == port.image)) {
      throw InputError(
          text("the plan is for ", port.image.str(), ", but \"", port.name, "\" is ", format.str()));
    }
    if (!view) {
      buffers_[place.slot] = std::get<DeviceImage>(input).pixels;
      if (buffers_[place.slot].nbytes() < place.nbytes)
        throw InputError("the array is too short for " + format.str());
      return;
    }
    bool is_tidy = view->step == format.row_bytes() && !(view->big_endian && port.element_size > 1);
    if (!is_tidy || !wrap(place, const_cast<void*>(view->data), format.element_size(), false)) {
      buffers_[place.slot] = context_.upload(*view, &staged_).pixels;
      uses_host_memory_ = true;
    }
  }

  /// Lets the kernels write an output straight into `data`, if the device can.
  void aim(std::size_t number, std::vector<std::uint8_t>& data) {
    const BoundPlan::Place& place = plan_.output_places[number];
    if (place.count || !may_wrap(place) || plan_.slots[place.slot].needs_alignment) return;
    data.resize(place.nbytes);
    wrap(place, data.data(), 1, true);
  }

  void submit() {
    Driver& driver = *context_.driver;
    if (plan_.commands.size() > 1) {  // one launch is no quicker from a recording
      plan_.recordings.submit(driver, buffers_of_commands(), [&](Queue& queue) { add_commands(queue); });
    } else {
      add_commands(driver);
    }
    driver.flush();
  }

  void download(std::size_t number, Output& output) {
    const BoundPlan::Place& place = plan_.output_places[number];
    std::size_t nbytes = place.nbytes;
    if (place.count && nbytes) {
      std::int32_t count = 0;
      context_.driver->read(&count, memory(*place.count), sizeof count);
      std::size_t capacity = output.shape.back();
      output.shape.back() = std::min<std::size_t>(std::max(count, 0), capacity);
      nbytes = nbytes / capacity * output.shape.back();
    }
    output.data.resize(nbytes);
    if (nbytes == 0) return;
    context_.read(output.data.data(), memory(place.slot), nbytes);
    uses_host_memory_ = false;  // the read waited for every command
  }

  Buffer on_device(std::size_t number) {
    const BoundPlan::Place& place = plan_.output_places[number];
    if (wrapped_[place.slot])
      throw InputError("an output that is the host's input cannot stay on the device");
    memory(place.slot);
    return buffers_[place.slot];
  }

 private:
  void add_commands(Queue& queue) {
    std::vector<Value> values;
    for (const BoundPlan::Command& command : plan_.commands) {
      values.clear();
      for (const BoundPlan::Operand& operand : command.operands) {
        values.push_back({operand.slot ? memory(*operand.slot) : nullptr, operand.bytes, operand.local});
      }
      if (command.function) {
        queue.launch(command.function->handle.get(), command.function->entry, values, command.range);
      } else {
        queue.fill(values[0].buffer, command.nbytes);
      }
    }
  }

  Recordings::Buffers buffers_of_commands() {
    for (const BoundPlan::Command& command : plan_.commands) {
      for (const BoundPlan::Operand& operand : command.operands) {
        if (operand.slot) memory(*operand.slot);
      }
    }
    Recordings::Buffers buffers(wrapped_.begin(), wrapped_.end());
    for (std::size_t slot = 0; slot < buffers.size(); ++slot) {
      if (buffers_[slot]) buffers[slot] = buffers_[slot].block().memory.handle;
    }
    return buffers;
  }

  bool may_wrap(const BoundPlan::Place& place) const {
    const BoundPlan::Slot& slot = plan_.slots[place.slot];
    bool is_taken = buffers_[place.slot] || wrapped_[place.slot] || slot.table;
    return context_.device.works_in_host_memory() && !is_taken && place.nbytes && slot.nbytes == place.nbytes;
  }

  bool wrap(const BoundPlan::Place& place, void* host, std::size_t alignment, bool writable) {
    if (plan_.slots[place.slot].needs_alignment) alignment = kVectorAlignment;
    if (!may_wrap(place) || reinterpret_cast<std::uintptr_t>(host) % alignment) return false;
    wrapped_[place.slot] = context_.driver->wrap(host, place.nbytes, writable);
    uses_host_memory_ = true;
    return true;
  }

  void* memory(std::size_t number) {
    if (wrapped_[number]) return wrapped_[number].get();
    const BoundPlan::Slot& slot = plan_.slots[number];
    Buffer& buffer = buffers_[number];
    if (!buffer) buffer = slot.table ? slot.table : context_.allocate(slot.nbytes, slot.residence);
    return context_.memory_of(buffer);
  }

  const BoundPlan& plan_;
  Context& context_;
  std::vector<Buffer> buffers_;
  std::vector<Handle> wrapped_;
  std::vector<Buffer> staged_;
  bool uses_host_memory_ = false;
};

class Stopwatch {
 public:
  /// Seconds since the last lap.
  double lap() {
    auto before = std::exchange(last_, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(last_ - before).count();
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace

const std::vector<Port>& Plan::inputs() const {
  return bound_->inputs;
}

const std::vector<Port>& Plan::outputs() const {
  return bound_->outputs;
}

bool Plan::tuned() const {
  return bound_->tuned;
}

std::vector<Output> Plan::run(const std::vector<Input>& inputs, const std::vector<Delivery>& deliveries,
                              Timing* timing, Spare spare) const {
  if (inputs.size() != bound_->inputs.size()) {
    throw InputError(text("the plan takes ", bound_->inputs.size(), " image(s), but got ", inputs.size()));
  }
  std::vector<Output> outputs;
  for (const Port& port : bound_->outputs)
    outputs.push_back({{bound_, &port}, Delivery::host, port.shape, {}, {}});
  for (std::size_t i = 0; i < std::min(outputs.size(), deliveries.size()); ++i)
    outputs[i].delivery = deliveries[i];
  Frame frame(*bound_);
  Stopwatch stopwatch;
  Timing seconds;

  for (std::size_t i = 0; i < inputs.size(); ++i) frame.put(i, inputs[i]);
  seconds.upload = stopwatch.lap();

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].delivery != Delivery::host) continue;
    const std::size_t nbytes = bound_->output_places[i].nbytes;
    if (nbytes <= spare.size() && spare.capacity() <= kMostSlack * nbytes) outputs[i].data.swap(spare);
    frame.aim(i, outputs[i].data);
  }
  frame.submit();
  for (std::size_t i = 0; i < outputs.size();
       ++i) {  // a vector is cleared as it grows, while the device works
    const BoundPlan::Place& place = bound_->output_places[i];
    if (outputs[i].delivery == Delivery::host && !place.count) outputs[i].data.resize(place.nbytes);
  }
  if (timing) bound_->context->driver->finish();
  seconds.compute = stopwatch.lap();

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].delivery == Delivery::host) frame.download(i, outputs[i]);
    if (outputs[i].delivery == Delivery::device) outputs[i].buffer = frame.on_device(i);
  }
  seconds.download = stopwatch.lap();
  if (timing) *timing = seconds;
  return outputs;
}

Image Output::image() && {
  if (port->kind != "image") {
    throw InputError(text("the output \"", port->name, "\" is a ", port->kind, ", not an image; call `run`"));
  }
  const ImageFormat& format = port->image;
  return {std::move(data), format.width, format.height, format.row_bytes(), format.encoding, port->camera};
}

}  // namespace accel_ros
