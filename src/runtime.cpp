#include "accel_ros/runtime.hpp"

#include <algorithm>

#include "accel_ros/error.hpp"
#include "context.hpp"
#include "loader.hpp"
#include "text.hpp"

namespace accel_ros {

using namespace detail;

namespace {

/// A driver refuses an empty buffer, and fills whole words several times quicker than bytes.
/// Python's pool has the same least step.
std::size_t block_size(std::size_t nbytes) {
  return std::max<std::size_t>(256, (nbytes + 255) / 256 * 256);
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
      driver(device.api == "cuda" ? open_cuda(device) : open_opencl(device)),
      pool(*driver, options.pool_cap.value_or(std::min(device.memory / 4, std::size_t{2} << 30))) {}

Buffer Context::allocate(std::size_t nbytes) {
  if (nbytes > device.max_allocation) {
    throw InputError(text("cannot allocate ", nbytes, " bytes: ", device.str(), " allows ",
                          device.max_allocation, " in one piece"));
  }
  return {std::make_shared<Block>(shared_from_this(), block_size(nbytes)), nbytes};
}

DeviceImage Context::upload(const ImageView& image, bool wait) {
  ImageFormat format = image.checked_format();
  Rows rows{image.data, format.row_bytes(), format.rows(), image.step};
  std::vector<std::uint8_t> tidy;
  if (image.big_endian && format.element_size() > 1) tidy = with_bytes_swapped(image, format.element_size());
  if (image.encoding == "nv24" && image.step > image.width) tidy = unpadded_nv24(image);
  if (!tidy.empty()) rows = {tidy.data(), tidy.size()};
  Buffer pixels = allocate(rows.row_bytes * rows.count);
  driver->write(memory_of(pixels), rows, wait || !tidy.empty());
  return {pixels, format};
}

void* Context::memory_of(const Buffer& buffer) const {
  if (buffer.block().context.get() != this) throw InputError("the array belongs to another runtime");
  return buffer.block().memory.get();
}

Block::Block(std::shared_ptr<Context> owner, std::size_t size)
    : context(std::move(owner)), nbytes(size), memory(context->pool.take(size)) {}

Block::~Block() {
  context->pool.give(std::move(memory), nbytes);
}

const Block& Buffer::block() const {
  if (!block_) throw InputError("the array has no memory; get one from the runtime");
  return *block_;
}

void Buffer::read(void* target, std::size_t nbytes) const {
  if (nbytes > nbytes_) throw InputError(text("cannot read ", nbytes, " bytes of an array of ", nbytes_));
  if (nbytes) block().context->driver->read(target, block().memory.get(), nbytes);
}

void Buffer::write(const void* source, std::size_t nbytes) const {
  if (nbytes > nbytes_) throw InputError(text("cannot write ", nbytes, " bytes to an array of ", nbytes_));
  if (nbytes) block().context->driver->write(block().memory.get(), {source, nbytes}, true);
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
  std::size_t nbytes = 0;
  if (__builtin_mul_overflow(count, element_size, &nbytes)) {
    throw InputError(text("cannot allocate ", count, " elements of ", element_size, " bytes"));
  }
  return context_->allocate(nbytes);
}

DeviceImage Runtime::upload(const ImageView& image) const {
  return context_->upload(image, true);
}

void Runtime::finish() const {
  context_->driver->finish();
}

void Runtime::fill_with_zeros(const Buffer& buffer) const {
  context_->driver->fill(context_->memory_of(buffer), buffer.block().nbytes);
}

}  // namespace accel_ros
