#include "listing.hpp"

#include "document.hpp"
#include "selection.hpp"

namespace accel_ros::detail {

namespace {

constexpr Kind kListing{"list of artefacts", "build the package again"};
constexpr const char* kResources = "share/ament_index/resource_index";

/// Calls `visit` with each listing and its prefix. A damaged one is reported and left out.
template <typename Visit>
void for_each_listing(const Visit& visit) {
  for (const fs::path& prefix : prefixes()) {
    for (const fs::path& path : matching_files(prefix / kResources, "accel_ros_kernels/*")) {
      try {
        parsing(path, kListing, [&] { visit(read_document(path, kListing), prefix); });
      } catch (const InputError& error) {
        warn(error.what());
      }
    }
  }
}

/// Where a package's sources are now, which may be an overlay of the prefix with the artefact.
fs::path share_of(const std::string& package) {
  for (const fs::path& prefix : prefixes()) {
    for (const char* resource : {"accel_ros", "packages"}) {
      std::error_code ignored;
      if (fs::exists(prefix / kResources / resource / package, ignored)) return prefix / "share" / package;
    }
  }
  return {};
}

bool serves(const Json& target, const Device& device) {
  if (!target.at("machine").is_null() && target.at("machine") != architecture()) return false;
  const Json& variables = target.at("environment");
  for (auto variable = variables.begin(); variable != variables.end(); ++variable) {
    if (*variable != environment(variable.key().c_str())) return false;
  }
  if (!target.at("fingerprint").is_null()) return target.at("fingerprint") == device.fingerprint;
  if ((target.at("kind") == "cuda") != (device.api == "cuda")) return false;
  if (target.at("kind") == "spirv" && !device.takes_spirv) return false;
  for (const Json& selector : target.at("devices")) {
    if (is_selected_by(selector, device)) return true;
  }
  return target.at("devices").empty();
}

std::vector<std::pair<fs::path, std::string>> checksums(const Json& pairs, const fs::path& folder) {
  std::vector<std::pair<fs::path, std::string>> found;
  for (const Json& pair : pairs) found.emplace_back(folder / pair.at(0).get<std::string>(), pair.at(1));
  return found;
}

Artefact artefact_from(const Json& row, const Json& listing, const fs::path& prefix, const Device& device) {
  const Json& target = row.at("target");
  Artefact artefact{};
  artefact.files = checksums(row.at("files"), prefix);
  artefact.path = artefact.files.at(0).first;
  artefact.sources = checksums(row.at("sources"), share_of(listing.at("package")));
  artefact.firmware = row.at("firmware");
  artefact.firmware_is_ours = row.at("firmware_is_ours");
  artefact.entry = row.at("entry");
  artefact.target = target.at("name");
  artefact.kind = target.at("kind");
  if (!target.at("fingerprint").is_null()) artefact.fingerprint = target.at("fingerprint");
  artefact.serves_device = serves(target, device);
  artefact.entries = entries_from(row.at("entries"));
  return artefact;
}

}  // namespace

bool Artefact::is_stale() const {
  for (const auto& [source, checksum] : sources) {
    std::optional<std::string> data = read_file(source);
    if ((data ? sha256(*data) : "") != checksum) return true;  // a header that was absent must still be
  }
  return false;
}

Binary Artefact::read() const {
  Binary binary{"", kind, entries};
  for (const auto& [file, checksum] : files) {
    std::optional<std::string> data = read_file(file);
    if (!data) throw Error(file.string() + " cannot be read");
    if (sha256(*data) != checksum) {
      throw Error(file.string() + " is damaged: its checksum differs from its record's");
    }
    if (file == path) binary.code = std::move(*data);
  }
  return binary;
}

std::vector<Artefact> listed_artefacts(const std::string& name, const Device& device) {
  std::vector<Artefact> found;
  for_each_listing([&](const Json& listing, const fs::path& prefix) {
    for (const Json& row : listing.at("artefacts")) {
      if (row.at("name") == name || row.at("implements") == name) {
        found.push_back(artefact_from(row, listing, prefix, device));
      }
    }
  });
  return found;
}

std::optional<std::vector<std::string>> listed_selectors(const std::string& firmware) {
  std::optional<std::vector<std::string>> found;
  for_each_listing([&](const Json& listing, const fs::path&) {
    const Json& known = listing.at("firmware");
    if (!found && known.contains(firmware)) found = known.at(firmware).get<std::vector<std::string>>();
  });
  return found;
}

}  // namespace accel_ros::detail
