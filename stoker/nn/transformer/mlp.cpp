#include "stoker/nn/transformer/mlp.h"

namespace stoker::nn {

Mlp::Mlp(Layer& owner, const TransformerDimensions& dimensions, const MlpOptions& options)
    : activation_(options.activation) {
  const Division hidden = Division::none(dimensions.hidden);
  const Division features = Division::of(dimensions.tensor, "feed_forward", options.features);
  up_ = owner.add<Linear>(options.up_name,
                          LinearOptions{hidden, features, /*bias=*/true, dimensions.initializer(hidden.whole)});
  down_ = owner.add<Linear>(options.down_name,
                            LinearOptions{features, hidden, /*bias=*/true, dimensions.initializer(features.whole)});
}

}  // namespace stoker::nn
