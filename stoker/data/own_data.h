#pragma once

#include <functional>
#include <mutex>

#include "stoker/data/splits.h"

/// A program's own samples, as a recipe's `data`. A batch has `input0`, `input1` and so on, and then `target`.
namespace stoker {

/// One split: a number of samples, and a way to get them. Each is some inputs and then a target.
class Samples {
 public:
  /// A pure function of its arguments, which several threads may call at once.
  using Getter = std::function<Tensors(int64_t index, Random random)>;

  Samples() = default;
  /// The rows of tensors, as in `{x, y}`.
  Samples(std::initializer_list<at::Tensor> tensors);
  Samples(int64_t size, const Getter& get);

  /// Those of a `torch::data` set whose examples have `data` and `target`. One thread uses it at a time.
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

  /// For a `Loader`. Null if there are no samples.
  std::shared_ptr<const Dataset> dataset() const { return dataset_; }

 private:
  std::shared_ptr<const Dataset> dataset_;
};

/// A resumed run checks that tensors have the same contents, and that other samples are equally many and, in a few
/// places, the same.
struct OwnData {
  using Kind = DataSource;
  static constexpr auto kName = "own_data";
  static constexpr auto kHelp = "The program's own samples";

  Samples train;
  Samples eval;
  Samples test;
  SplitOptions splits;

  void describe(Fields& fields) { splits.describe(fields); }
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

}  // namespace stoker
