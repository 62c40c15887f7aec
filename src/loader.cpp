// Only the plain case is decided here: the best artefact is whole and current. Anything else goes to
// Python's loader, which gives the warnings and compiles, unless `strict` forbids that.
#include "loader.hpp"

#include <algorithm>
#include <set>

#include "listing.hpp"
#include "planner.hpp"

namespace accel_ros::detail {

namespace {

/// 87 for NVIDIA's "sm_87". A GPU runs the PTX of its own generation and of earlier ones.
int generation(const std::string& architecture) {
  return starts_with(architecture, "sm_") ? std::atoi(architecture.c_str() + 3) : 0;
}

/// Native before SPIR-V; then the selected firmware's, a vendor's, the driver's, and the newest PTX.
std::vector<Artefact> best_first(const std::vector<Artefact>& built, const Device& device) {
  std::string selected = selected_firmware();
  auto rank = [&](const Artefact& one) {
    int behind = one.kind == "cuda" ? generation(device.architecture) - generation(one.target) : 0;
    return std::make_tuple(one.kind == "spirv" || behind < 0, one.firmware != selected, one.firmware_is_ours,
                           one.fingerprint.empty(), behind);
  };
  std::vector<Artefact> serving;
  for (const Artefact& one : built) {
    if (one.serves_device) serving.push_back(one);
  }
  std::stable_sort(serving.begin(), serving.end(),
                   [&](const Artefact& a, const Artefact& b) { return rank(a) < rank(b); });
  return serving;
}

Program program_of(Context& context, const std::string& name, const Artefact& artefact) {
  if (artefact.is_stale()) {
    throw Error(artefact.path.string() + " is stale: the source has changed since it was built");
  }
  if (artefact.kind == "halide")
    throw Error(artefact.path.string() + " is Halide's, which only Python calls");
  if (artefact.entries.empty()) throw Error(artefact.path.string() + " has no signatures in its record");
  return {name, "artefact", artefact.entries, context.driver->load(name, artefact.read())};
}

std::pair<Program, std::string> through_python(Context& context, const std::string& name) {
  Json answer = ask({{"kernel", name}, {"device", context.device.fingerprint}});
  Binary binary = binary_from(answer.at("program"));
  return {{name, answer.at("origin"), binary.entries, context.driver->load(name, binary)},
          answer.at("entry")};
}

std::string why_none_serves(const std::vector<Artefact>& built) {
  if (built.empty()) return "none was built";
  std::set<std::string> others;
  for (const Artefact& one : built) others.insert(one.firmware);
  return text("its artefacts (", join({others.begin(), others.end()}, ", "),
              ") are for another device or driver version");
}

}  // namespace

std::pair<Program, std::string> load_declared(Context& context, const std::string& name) {
  if (std::count(name.begin(), name.end(), '/') != 1) {
    throw InputError(text("a kernel is named \"package/name\", not \"", name, "\""));
  }
  std::vector<Artefact> built = listed_artefacts(name, context.device);
  std::vector<std::string> faults;
  for (const Artefact& artefact : best_first(built, context.device)) {
    try {
      Program program = program_of(context, name, artefact);
      if (!faults.empty())
        warn(text(name, ": using ", artefact.path.string(), ", because ", join(faults, "; ")));
      return {program, artefact.entry};
    } catch (const Error& error) {
      if (!context.strict) break;
      faults.push_back(error.what());
    }
  }
  if (!context.strict) return through_python(context, name);
  if (faults.empty()) faults.push_back(why_none_serves(built));
  throw StrictError(text(name, " has no artefact for ", context.device.str(), " (", join(faults, "; "),
                         "), and `strict` forbids compiling. Run `accel-ros build ",
                         name.substr(0, name.find('/')), "`."));
}

}  // namespace accel_ros::detail
