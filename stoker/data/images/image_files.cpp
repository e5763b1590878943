#include "stoker/data/images/image_files.h"

#include <algorithm>

#include "stoker/base/log.h"
#include "stoker/data/images/adjustments.h"
#include "stoker/data/images/resample.h"
#include "stoker/formats/base64.h"

namespace stoker {
namespace {

void render_whole(const ImageFile& file, Size size, Image& image) {
  render(file, View::of({.size = {file.height(), file.width()}}, size), image);
}

Size shrunk_to(Size size, int64_t side, int64_t most) {
  if (side <= most) return size;
  return {std::max<int64_t>(1, size.height * most / side), std::max<int64_t>(1, size.width * most / side)};
}

}  // namespace

ImageFiles::ImageFiles(fs::path root, std::vector<Item> items, Handling handling)
    : root_(std::move(root)),
      items_(std::move(items)),
      handling_(handling),
      cache_(handling.cached_side ? items_.size() : 0) {}

Size ImageFiles::size_of(const ImageFile& file) const {
  const int64_t side = std::min(file.height(), file.width());
  return shrunk_to({file.height(), file.width()}, side, handling_.cached_side.value_or(side));
}

std::vector<Size> ImageFiles::sample_sizes() const {
  const int64_t count = std::min<int64_t>(16, std::ssize(items_));
  std::vector<Size> sizes;
  for (int64_t i = 0; i < count; ++i)
    with_file(i * std::ssize(items_) / count, [&](const ImageFile& file) { sizes.push_back(size_of(file)); });
  return sizes;
}

bool ImageFiles::with_file(int64_t index, const std::function<void(const ImageFile&)>& read) const {
  const fs::path path = path_of(index);
  try {
    const std::string bytes = read_file(path, kMaxImageFileBytes);
    read(ImageFile(bytes, path.string(), handling_.background));
    return true;
  } catch (const UnfitImage&) {
    throw;
  } catch (const InputError& error) {
    if (!handling_.skips_unreadable)
      throw UnreadableSample(path, fmt::format("{}. Replace the file, or set data.skip_unreadable=true", error.what()));
    const std::scoped_lock lock(mutex_);
    if (reported_.insert(index).second) log::warn("{}; skipping it", error.what());
    return false;
  }
}

const Picture* ImageFiles::cached(int64_t index) const {
  Cached& entry = cache_[static_cast<size_t>(index)];
  const std::scoped_lock lock(entry.mutex);
  const auto fill = [&](const ImageFile& file) {
    const Size size = size_of(file);
    const Picture decoded = file.decode(std::min(static_cast<double>(file.height()) / static_cast<double>(size.height),
                                                 static_cast<double>(file.width()) / static_cast<double>(size.width)));
    const Size full{file.height(), file.width()};
    Image image;
    render(decoded, full, View::of({.size = full}, size), image);
    entry.picture = {size.height, size.width};
    if (decoded.rgb16.empty()) {
      entry.picture.rgb.resize(image.values.size());
      std::ranges::transform(image.values, entry.picture.rgb.begin(), to_byte);
    } else {
      entry.picture.rgb16.resize(image.values.size());
      std::ranges::transform(image.values, entry.picture.rgb16.begin(), [](float value) {
        return static_cast<uint16_t>(std::lrint(65535 * std::clamp(value, 0.0F, 1.0F)));
      });
    }
  };
  return entry.picture.height > 0 || with_file(index, fill) ? &entry.picture : nullptr;
}

bool ImageFiles::fetch(int64_t index, const Pipeline& pipeline, const Slot& slot, Image& image) const {
  const auto transform = [&](Size size, const auto& draw) {
    try {
      const auto draw_as_trained = [&](const View& view) {
        draw(view);
        if (pipeline.channels() == 1) to_grey(image);
      };
      pipeline.apply(size, draw_as_trained, image, slot);
    } catch (const UnfitImage& error) {
      throw UnfitImage("{} {}", path_of(index).string(), error.what());
    }
  };
  if (cache_.empty()) {
    const auto decode = [&](const ImageFile& file) {
      transform(size_of(file), [&](const View& view) { render(file, view, image); });
    };
    return with_file(index, decode);
  }
  const Picture* picture = cached(index);
  if (picture == nullptr) return false;
  const Size size{picture->height, picture->width};
  transform(size, [&](const View& view) { render(*picture, size, view, image); });
  return true;
}

Json ImageFiles::preview(int64_t index) const {
  Image image;
  with_file(index, [&](const ImageFile& file) {
    render_whole(file, shrunk_to({file.height(), file.width()}, std::max(file.height(), file.width()), 64), image);
  });
  const auto pixels = static_cast<size_t>(image.size.area());
  std::string planes(3 * pixels, '\0');
  for (size_t i = 0; i < planes.size(); ++i)
    planes[i % 3 * pixels + i / 3] = static_cast<char>(to_byte(image.values[i]));
  return {{"height", image.size.height},
          {"width", image.size.width},
          {"planes", to_base64(planes)},
          {"place", path_of(index).string()}};
}

}  // namespace stoker
