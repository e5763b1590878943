#pragma once

#include <functional>
#include <mutex>

#include "stoker/data/splits.h"

/// Lets a program use its own samples as a recipe's `data`. A batch has the tensors `input0`, `input1` and so on,
/// followed by `target`.
namespace stoker {

/// One split, given as a number of samples and a way to get each of them. A sample is one or more input tensors
/// followed by a target tensor.
class Samples {
 public:
  /// Returns one sample. It must be a pure function of its arguments, and several threads may call it at once.
  using Getter = std::function<Tensors(int64_t index, Random random)>;

  Samples() = default;
  /// Takes sample i from row i of each tensor. For example, `{x, y}` has inputs `x` [N, ...] and targets `y` [N, ...].
  Samples(std::initializer_list<at::Tensor> tensors);
  Samples(int64_t size, const Getter& get);

  /// Wraps a `torch::data` dataset whose examples have `data` and `target`. Only one thread uses the dataset at a time.
  template <class Set>
  static Samples of(const Set& set) {
    const auto size = static_cast<int64_t>(set.size().value_or(0));
    const auto shared = std::make_shared<std::pair<Set, std::mutex>>(std::piecewise_construct,
                                                                     std::forward_as_tuple(set), std::tuple());
    return Samples(size, [shared](int64_t index, Random /*random*/) {
      const std::scoped_lock lock(shared->second);
      const auto batch = shared->first.get_batch(std::vector{static_cast<size_t>(index)});
      if constexpr (requires { batch.target; }) {
        return Tensors{batch.data[0], batch.target[0]};
      } else {
        return Tensors{batch[0].data, batch[0].target};
      }
    });
  }

  /// Returns the samples as a `Dataset` for a `Loader`, or null if there are none.
  std::shared_ptr<const Dataset> dataset() const { return dataset_; }

 private:
  std::shared_ptr<const Dataset> dataset_;
};

/// The data type for a program's own samples. A resumed run checks that the data is unchanged. For samples given as
/// tensors, it compares a checksum of all their contents. For other samples, it compares their number and a checksum of
/// a few of them.
struct OwnData {
  using Kind = DataSource;
  static constexpr auto kName = "own_data";
  static constexpr auto kHelp = "Samples that the program supplies through the C++ library";

  Samples train;
  Samples eval;
  Samples test;
  SplitOptions splits;

  void describe(Fields& fields) { splits.describe(fields); }
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

}  // namespace stoker
