#include "accel_ros/runtime.hpp"

#include <algorithm>

#include "accel_ros/error.hpp"
#include "context.hpp"
#include "loader.hpp"
#include "machine.hpp"
#include "text.hpp"

namespace accel_ros {

using namespace detail;

namespace {

constexpr int kMostCopyingThreads = 8;
constexpr std::size_t kLeastStaged = 1 << 20;  // bytes; less is copied before a thread wakes
constexpr std::size_t kMostStaged = 64 << 20;  // since the pool keeps the pages locked

/// A driver refuses an empty buffer, and fills whole words several times quicker than bytes.
/// Python's pool has the same least step.
std::size_t block_size(std::size_t nbytes) {
  return std::max<std::size_t>(256, (nbytes + 255) / 256 * 256);
}

/// Under OpenCL, a GPU with unified memory would need each array mapped and unmapped.
Residence residence_of_arrays(const Device& device) {
  const bool is_coherent = device.shares_host_memory && (device.type == "cpu" || device.api == "cuda");
  return is_coherent ? Residence::shared : Residence::device;
}

int copying_threads(const Device& device) {
  return device.shares_host_memory ? 1 : std::min(cpu_threads(), kMostCopyingThreads);
}

std::size_t bytes_in(std::size_t count, std::size_t element_size) {
  std::size_t nbytes = 0;
  if (__builtin_mul_overflow(count, element_size, &nbytes)) {
    throw InputError(text("cannot allocate ", count, " elements of ", element_size, " bytes"));
  }
  return nbytes;
}

std::vector<std::uint8_t> with_bytes_swapped(const ImageView& image, std::size_t element_size) {
  ImageFormat format = image.checked_format();
  std::size_t row_bytes = format.row_bytes();
  std::vector<std::uint8_t> swapped(row_bytes * format.rows());
  for (std::size_t row = 0; row * row_bytes < swapped.size(); ++row) {
    const auto* source = static_cast<const std::uint8_t*>(image.data) + row * image.step;
    std::uint8_t* target = &swapped[row * row_bytes];
    for (std::size_t at = 0; at < row_bytes; ++at) target[at] = source[at ^ (element_size - 1)];
  }
  return swapped;
}

/// A row of its chroma takes two steps, and has all its padding at the end.
std::vector<std::uint8_t> unpadded_nv24(const ImageView& image) {
  std::vector<std::uint8_t> packed;
  const auto* row = static_cast<const std::uint8_t*>(image.data);
  for (std::size_t steps : {1, 2}) {
    for (std::size_t y = 0; y < image.height; ++y, row += steps * image.step) {
      packed.insert(packed.end(), row, row + steps * image.width);
    }
  }
  return packed;
}

}  // namespace

Context::Context(const Device& chosen, const RuntimeOptions& options)
    : device(chosen),
      strict(options.strict),
      for_arrays(residence_of_arrays(device)),
      driver(device.api == "cuda" ? open_cuda(device) : open_opencl(device)),
      pool(*driver, options.pool_cap.value_or(std::min(device.memory / 4, std::size_t{2} << 30))),
      stages(copying_threads(device) > 1),
      copier(copying_threads(device)) {}

Buffer Context::allocate(std::size_t nbytes, Residence residence) {
  if (nbytes > device.max_allocation) {
    throw InputError(text("cannot allocate ", nbytes, " bytes: ", device.str(), " allows ",
                          device.max_allocation, " in one piece"));
  }
  return {std::make_shared<Block>(shared_from_this(), block_size(nbytes), residence), nbytes};
}

DeviceImage Context::upload(const ImageView& image, std::vector<Buffer>* in_use) {
  ImageFormat format = image.checked_format();
  Rows rows{image.data, format.row_bytes(), format.rows(), image.step};
  std::vector<std::uint8_t> tidy;
  if (image.big_endian && format.element_size() > 1) tidy = with_bytes_swapped(image, format.element_size());
  if (image.encoding == "nv24" && image.step > image.width) tidy = unpadded_nv24(image);
  if (!tidy.empty()) rows = {tidy.data(), tidy.size()};
  Buffer pixels = allocate(rows.row_bytes * rows.count, for_arrays);
  write(memory_of(pixels), rows, tidy.empty() ? in_use : nullptr);
  return {pixels, format};
}

void Context::write(void* target, const Rows& source, std::vector<Buffer>* in_use) {
  const bool waits = !in_use;
  const std::size_t nbytes = source.row_bytes * source.count;
  const Buffer staged = staging(nbytes);
  if (!staged) return driver->write(target, source, waits);
  if (in_use) in_use->push_back(staged);
  copier.copy(staged.block().memory.host, source);
  driver->write(target, {staged.block().memory.host, nbytes}, waits);
}

void Context::read(void* target, void* source, std::size_t nbytes) {
  const Buffer staged = staging(nbytes);
  if (!staged) return driver->read(target, source, nbytes);
  driver->read(staged.block().memory.host, source, nbytes);
  copier.copy(target, {staged.block().memory.host, nbytes});
}

Buffer Context::staging(std::size_t nbytes) {
  if (!stages || nbytes < kLeastStaged || nbytes > kMostStaged) return {};
  std::size_t rounded = kLeastStaged;  // so that clouds, whose size varies from frame to frame, share blocks
  while (rounded < nbytes) rounded *= 2;
  try {
    return allocate(rounded, Residence::shared);
  } catch (const Error& error) {
    if (stages.exchange(false)) warn(text("transfers are slower without locked pages: ", error.what()));
    return {};
  }
}

void* Context::memory_of(const Buffer& buffer) const {
  if (buffer.block().context.get() != this) throw InputError("the array belongs to another runtime");
  return buffer.block().memory.handle.get();
}

Block::Block(std::shared_ptr<Context> owner, std::size_t size, Residence residence)
    : context(std::move(owner)), nbytes(size), memory(context->pool.take(size, residence)) {}

Block::~Block() {
  context->pool.give(std::move(memory), nbytes);
}

const Block& Buffer::block() const {
  if (!block_) throw InputError("the array has no memory; get one from the runtime");
  return *block_;
}

void* Buffer::host() const {
  if (block().memory.host) block().context->driver->finish();
  return block().memory.host;
}

void Buffer::read(void* target, std::size_t nbytes) const {
  if (nbytes > nbytes_) throw InputError(text("cannot read ", nbytes, " bytes of an array of ", nbytes_));
  if (nbytes) block().context->read(target, block().memory.handle.get(), nbytes);
}

void Buffer::write(const void* source, std::size_t nbytes) const {
  if (nbytes > nbytes_) throw InputError(text("cannot write ", nbytes, " bytes to an array of ", nbytes_));
  if (nbytes) block().context->write(block().memory.handle.get(), {source, nbytes});
}

Runtime::Runtime(const std::string& selector, const RuntimeOptions& options)
    : Runtime(select_device(selector, options.strict), options) {}

Runtime::Runtime(const Device& device, const RuntimeOptions& options)
    : context_(std::make_shared<Context>(device, options)) {}

const Device& Runtime::device() const {
  return context_->device;
}

Kernel Runtime::kernel(const std::string& name, const std::string& entry) const {
  std::lock_guard lock(context_->loading);
  if (!context_->programs.count(name)) context_->programs.emplace(name, load_declared(*context_, name));
  const auto& [program, declared_entry] = context_->programs.at(name);
  std::shared_ptr<Function>& function = context_->functions[{name, entry}];
  if (!function) {
    function = std::make_shared<Function>(*context_->driver, program, entry.empty() ? declared_entry : entry);
  }
  return {context_, function};
}

Pipeline Runtime::pipeline(const std::string& name, std::optional<Calibration> camera) const {
  Pipeline pipeline(context_, name);
  if (camera) pipeline.set_camera(std::move(camera));
  return pipeline;
}

Buffer Runtime::allocate(std::size_t count, std::size_t element_size) const {
  return context_->allocate(bytes_in(count, element_size), context_->for_arrays);
}

Buffer Runtime::uploaded(const void* values, std::size_t count, std::size_t element_size) const {
  const Residence residence = device().type == "cpu" ? context_->for_arrays : Residence::device;
  Buffer buffer = context_->allocate(bytes_in(count, element_size), residence);
  buffer.write(values, buffer.nbytes());
  return buffer;
}

DeviceImage Runtime::upload(const ImageView& image) const {
  return context_->upload(image);
}

void Runtime::finish() const {
  context_->driver->finish();
}

void Runtime::fill_with_zeros(const Buffer& buffer) const {
  context_->driver->fill(context_->memory_of(buffer), buffer.block().nbytes);
}

}  // namespace accel_ros
