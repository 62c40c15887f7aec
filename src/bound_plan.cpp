// Reads a plan's file. Every number that becomes an index or a length on the host is checked here.
#include "bound_plan.hpp"

#include <algorithm>

namespace accel_ros::detail {

namespace {

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

std::size_t product(const std::vector<std::size_t>& factors, std::size_t start) {
  for (std::size_t factor : factors)
    require(!__builtin_mul_overflow(start, factor, &start), "a shape is too large");
  return start;
}

Port port_from(const Json& data) {
  Port port;
  port.name = data.at("name");
  port.kind = data.at("kind");
  data.at("shape").get_to(port.shape);
  const Json& type = data.at("type");
  if (type.is_string()) {
    port.type = type;
    port.element_size = std::stoul(port.type.substr(port.type.find_first_of("123456789"))) / 8;
  } else {
    port.element_size = type.at("size");
    for (const Json& field : type.at("fields")) {
      std::size_t count = product(field.at("shape").get<std::vector<std::size_t>>(), 1);
      port.fields.push_back({field.at("name"), field.at("offset"), field.at("type"), count});
    }
  }
  if (std::string encoding = data.at("encoding"); !encoding.empty()) {
    std::size_t rows_for_two = ImageFormat{2, 2, encoding}.rows();
    port.image = {port.shape.at(1), port.shape.at(0) * 2 / rows_for_two, encoding};
    require(port.image.row_bytes() * port.image.rows() == product(port.shape, port.element_size),
            "an image's shape and encoding differ");
  }
  if (!data.at("frame").is_null()) port.frame = data.at("frame");
  const Json& details = data.at("details");
  for (auto detail = details.begin(); detail != details.end(); ++detail) {
    if (detail->is_number()) port.details[detail.key()] = number_from(*detail);
    for (std::size_t i = 0; detail->is_array() && i < detail->size() && detail->at(i).is_number(); ++i) {
      port.details[text(detail.key(), ".", i)] = number_from(detail->at(i));
    }
    if (detail->is_boolean()) port.details[detail.key()] = detail->get<bool>();
  }
  return port;
}

BoundPlan::Place place_from(const Json& data, const Port& port, const std::vector<BoundPlan::Slot>& slots) {
  BoundPlan::Place place{data.at("buffer"), product(port.shape, port.element_size), {}};
  require(place.nbytes <= slots.at(place.slot).nbytes, "a port is larger than its buffer");
  if (!data.at("count").is_null()) {
    place.count = data.at("count").get<std::size_t>();
    require(slots.at(*place.count).nbytes >= 4 && !port.shape.empty(), "a count has no place");
  }
  return place;
}

BoundPlan::Operand operand_from(const Json& data, const Parameter& parameter, std::size_t slots) {
  BoundPlan::Operand operand;
  if (parameter.space == "private") {
    operand.bytes = from_base64(data.at("value"));
    require(!operand.bytes.empty(), "a value is empty");
    require(!parameter.size || operand.bytes.size() == parameter.size,
            "a value has another size than its type");
  } else if (parameter.space == "local") {
    operand.local = data.at("local");
  } else if (!data.is_null()) {
    operand.slot = data.at("buffer").get<std::size_t>();
    require(*operand.slot < slots, "an argument names no buffer");
  }
  return operand;
}

BoundPlan::Command launch_from(const Json& data, std::shared_ptr<Function> function, std::size_t slots) {
  BoundPlan::Command command{std::move(function), {}, {}};
  const std::vector<Parameter>& parameters = command.function->entry.parameters;
  const Json& arguments = data.at("arguments");
  require(arguments.size() == parameters.size(), "a launch has another number of arguments than its kernel");
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    command.operands.push_back(operand_from(arguments.at(i), parameters[i], slots));
  }
  Range& range = command.range;
  data.at("global_size").get_to(range.global_size);
  for (const Json& size : data.at("local_size")) range.local_size.push_back(size);
  require(!range.global_size.empty() && range.global_size.size() <= 3, "a range has one to three axes");
  require(range.local_size.empty() || range.local_size.size() == range.global_size.size(),
          "a local size has other axes than its range");
  for (std::int64_t size : range.local_size) require(size > 0, "a local size is not positive");
  return command;
}

BoundPlan::Command fill_from(const Json& data, const std::vector<BoundPlan::Slot>& slots) {
  std::size_t slot = data.at("buffer");
  std::size_t nbytes = data.at("nbytes");
  require(nbytes <= slots.at(slot).nbytes, "a fill is larger than its buffer");
  return {nullptr, {{slot, "", 0}}, {}, nbytes};
}

std::vector<BoundPlan::Command> commands_from(const Json& executable, Driver& driver,
                                              const std::vector<BoundPlan::Slot>& slots) {
  std::vector<Program> programs;
  for (const Json& data : executable.at("programs")) {
    Binary binary = binary_from(data);
    programs.push_back({data.at("name"), "plan", binary.entries, driver.load(data.at("name"), binary)});
  }
  std::map<std::pair<std::size_t, std::string>, std::shared_ptr<Function>> functions;
  std::vector<BoundPlan::Command> commands;
  for (const Json& data : executable.at("commands")) {
    if (data.contains("fill")) {
      commands.push_back(fill_from(data.at("fill"), slots));
      continue;
    }
    std::size_t program = data.at("program");
    std::string entry = data.at("launch").at("entry");
    std::shared_ptr<Function>& function = functions[{program, entry}];
    if (!function) function = std::make_shared<Function>(driver, programs.at(program), entry);
    BoundPlan::Command launch = launch_from(data.at("launch"), function, slots.size());
    const Range::Sizes& size = launch.range.global_size;
    // OpenCL before 2.1 refuses an empty range.
    if (!std::count(size.begin(), size.end(), 0)) commands.push_back(std::move(launch));
  }
  return commands;
}

}  // namespace

BoundPlan::BoundPlan(std::shared_ptr<Context> owner, const std::string& name, const Json& document)
    : context(std::move(owner)) {
  parsing(name, kPlan, [&] {
    const Json& plan = document.at("plan");
    const Json& executable = document.at("executable");
    if (executable.contains("refusal")) {
      throw InputError(text(name, ": ", executable.at("refusal").get<std::string>()));
    }
    if (plan.at("device").at("fingerprint") != context->device.fingerprint) {
      throw InputError(text(name, ": the plan is for ", plan.at("device").at("name").get<std::string>(),
                            " with its driver of then, and not for ", context->device.str(), "; ",
                            kPlan.remedy));
    }
    for (const Json& buffer : plan.at("buffers")) {
      Slot& slot = slots.emplace_back();
      slot.nbytes = buffer.at("nbytes");
      if (buffer.at("table").is_null()) continue;
      std::string table = from_base64(buffer.at("table"));
      slot.table = context->allocate(slot.nbytes, slot.residence);
      slot.table.write(table.data(), table.size());
    }
    for (const Json& slot : executable.at("aligned")) slots.at(slot).needs_alignment = true;
    for (const Json& data : plan.at("inputs")) {
      input_places.push_back(place_from(data, inputs.emplace_back(port_from(data)), slots));
    }
    for (const Json& data : plan.at("outputs")) {
      Port& port = outputs.emplace_back(port_from(data));
      output_places.push_back(place_from(data, port, slots));
      slots[output_places.back().slot].residence = context->for_arrays;
      port.is_input = output_places.back().slot == input_places.at(0).slot && port.image == inputs[0].image;
      const Json& cameras = executable.at("camera_info");
      if (cameras.contains(port.name)) port.camera = calibration_from(cameras.at(port.name));
    }
    commands = commands_from(executable, *context->driver, slots);
    tuned = executable.at("tuned");
  });
}

}  // namespace accel_ros::detail
