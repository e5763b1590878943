#include "stoker/checkpoint/load_weights.h"

#include "stoker/checkpoint/pretrained.h"

namespace stoker {

void load_weights(torch::nn::Module& module, const std::string& from) {
  Location location;
  Codec<Location>::read({Value::scalar(from), "load_weights: the place"}, {}, location);
  const auto reader = Source{{}, "load_weights: the place"}.blame([&] { return Pretrained(location).open_weights(); });
  Model model;
  model.add({.module = {std::shared_ptr<void>(), &module}});
  model.assign(import_weights(model, *reader));
}

}  // namespace stoker
