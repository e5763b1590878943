#include "stoker/experiments/lr_range_test.h"

#include <cmath>

#include "stoker/base/progress_bar.h"
#include "stoker/planner/memory_check.h"
#include "stoker/trainer/trainer.h"

namespace stoker {

std::vector<LrRangeTest::Point> LrRangeTest::run(Recipe recipe) const {
  constexpr double kSmoothing = 0.8;
  recipe.parallel = {};
  recipe.hooks.clear();
  const InitialWeights initial(recipe);
  std::unique_ptr<DataSource> data = build_data(recipe, initial, {});
  refuse_unless_it_fits(recipe, *data, {});
  Setup setup(recipe, std::move(data), {}, {});
  Trainer trainer(setup, {});
  trainer.start_from({.weights = initial.get()});
  Loader loader(setup.data->for_training(), trainer.plan(), recipe.loader, {0, steps},
                {setup.engine.partition(), setup.engine.device()});

  std::vector<Point> curve;
  ProgressBar bar;
  double sum = 0;
  double weight = 0;
  double lowest = HUGE_VAL;
  for (int64_t step = 0; step < steps; ++step) {
    const double share = static_cast<double>(step) / static_cast<double>(steps - 1);
    const double lr = from * std::pow(to / from, share);
    bar.draw(share, "range test", fmt::format("lr {:.2g}", lr));
    sum = kSmoothing * sum + setup.engine.train(loader.next(), step, lr).read().loss();
    weight = kSmoothing * weight + 1;
    if (!std::isfinite(sum)) break;
    const double loss = curve.emplace_back(lr, sum / weight).loss;
    lowest = std::min(lowest, loss);
    if (loss > 2 * lowest && loss > curve.front().loss) break;
  }
  return curve;
}

std::optional<double> LrRangeTest::suggestion(const std::vector<Point>& curve) {
  constexpr size_t kNoisyPoints = 3;  // The average of the first few batches says little.
  if (curve.size() < 3 * kNoisyPoints) return std::nullopt;
  const auto points = std::span(curve).subspan(kNoisyPoints);
  // The lowest rates change nothing, so their losses show how much the batches differ.
  const auto [low, high] =
      std::ranges::minmax(points.first(std::max(kNoisyPoints, points.size() / 5)), {}, &Point::loss);
  const auto lowest = std::ranges::min_element(points, {}, &Point::loss);
  if (low.loss - lowest->loss <= (high.loss - low.loss) / 2 || lowest + 1 == points.end()) return std::nullopt;
  return lowest->lr / 10;
}

}  // namespace stoker
