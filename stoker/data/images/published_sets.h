#pragma once

#include <memory>
#include <optional>
#include <string>

#include "stoker/base/files.h"
#include "stoker/data/images/transform.h"
#include "stoker/data/splits.h"

namespace stoker {

/// The options that the downloadable image sets have in common.
struct PublishedSetOptions {
  using Kind = DataSource;

  std::optional<fs::path> root;
  std::optional<std::string> mirror;
  SplitOptions splits;
  TransformOptions transforms;

  void describe(Fields& fields);
};

struct MnistOptions : PublishedSetOptions {
  static constexpr auto kName = "mnist";
  static constexpr auto kHelp = "Handwritten digits: 60,000 training and 10,000 test images, grey, 28×28";

  MnistOptions();
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

struct FashionMnistOptions : PublishedSetOptions {
  static constexpr auto kName = "fashion_mnist";
  static constexpr auto kHelp = "Clothes in 10 classes: 60,000 training and 10,000 test images, grey, 28×28";

  FashionMnistOptions();
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

struct Cifar10Options : PublishedSetOptions {
  static constexpr auto kName = "cifar10";
  static constexpr auto kHelp = "Photographs in 10 classes: 50,000 training and 10,000 test images, 32×32";

  Cifar10Options();
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

struct Cifar100Options : PublishedSetOptions {
  static constexpr auto kName = "cifar100";
  static constexpr auto kHelp = "Photographs in 100 classes: 50,000 training and 10,000 test images, 32×32";

  Cifar100Options();
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

}  // namespace stoker
