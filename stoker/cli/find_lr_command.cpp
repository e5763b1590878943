#include <algorithm>
#include <cmath>

#include "stoker/base/terminal.h"
#include "stoker/cli/commands.h"
#include "stoker/recipe/resolve.h"

namespace stoker::cli {
namespace {

/// Draws the loss against the logarithm of the rate with characters.
std::string plot_curve(const std::vector<LrRangeTest::Point>& curve) {
  constexpr size_t kRows = 16;
  constexpr int kMargin = 10;
  const auto columns =
      static_cast<size_t>(std::clamp((stdout_columns() > 0 ? stdout_columns() : 80) - kMargin - 6, 10, 70));
  const auto [lowest, highest] = std::ranges::minmax(curve, {}, &LrRangeTest::Point::loss);
  // The loss of a diverging model would flatten the rest.
  const double top = std::min(highest.loss, 1.25 * curve.front().loss);
  const auto place = [](double share, size_t count) {
    return static_cast<size_t>(
        std::lround(std::clamp(std::isfinite(share) ? share : 0, 0.0, 1.0) * static_cast<double>(count - 1)));
  };
  const auto column_of = [&](double lr) {
    return place(std::log(lr / curve.front().lr) / std::log(curve.back().lr / curve.front().lr), columns);
  };

  std::vector<std::string> rows(kRows, std::string(columns, ' '));
  for (const auto& [lr, loss] : curve) rows[place((top - loss) / (top - lowest.loss), kRows)][column_of(lr)] = '*';
  std::string text = fmt::format("{:>8}\n", "loss");
  for (size_t i = 0; i < kRows; ++i) {
    const double loss = std::lerp(top, lowest.loss, static_cast<double>(i) / (kRows - 1));
    text += fmt::format("{:>8} |{}\n", i % 5 == 0 ? fmt::format("{:.3g}", loss) : "",
                        rows[i].substr(0, rows[i].find_last_not_of(' ') + 1));
  }
  std::string axis(columns, '-');
  std::string labels;
  for (int power = static_cast<int>(std::ceil(std::log10(curve.front().lr) - 1e-9));
       std::pow(10, power) <= curve.back().lr; ++power) {
    const size_t column = column_of(std::pow(10, power));
    if (!labels.empty() && column <= labels.size()) continue;
    axis[column] = '+';
    labels.resize(column, ' ');
    labels += fmt::format("1e{}", power);
  }
  return text + fmt::format("{:>8} +{}\n{:>8} {}\n", "", axis, "lr", labels);
}

}  // namespace

int FindLrCommand::run(const Registry& registry) const {
  if (!std::isfinite(test.from + test.to) || test.from <= 0 || test.from >= test.to)
    throw InputError("--from must be above 0, and below --to; got {} and {}", test.from, test.to);
  const std::vector<LrRangeTest::Point> curve = test.run(load_recipe(recipe, overrides, registry));
  if (curve.empty())
    throw InputError("the loss is not finite before the first update; check the data and the initial weights");
  const std::optional<double> suggestion = LrRangeTest::suggestion(curve);
  if (json) {
    Json result = {{"suggestion", suggestion ? Json(*suggestion) : Json()}};
    for (const auto& [lr, loss] : curve) result["curve"].push_back({{"lr", lr}, {"loss", loss}});
    print_line(dump(result));
    return 0;
  }
  print_text(plot_curve(curve));
  print_wrapped(suggestion
                    ? fmt::format("The loss is lowest at {:.2g}. A good start is a tenth of that: optimizer.lr={:.2g}",
                                  10 * *suggestion, *suggestion)
                    : "The loss did not fall and then rise again, so there is no suggestion. Try more --steps, or a "
                      "wider range with --from and --to.");
  return 0;
}

}  // namespace stoker::cli
