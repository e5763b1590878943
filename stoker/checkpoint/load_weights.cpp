#include "stoker/checkpoint/load_weights.h"

#include "stoker/checkpoint/pretrained.h"

namespace stoker {

void load_weights(torch::nn::Module& module, const std::string& from) {
  Location location;
  Codec<Location>::read({Value::scalar(from), "load_weights: the place"}, {}, location);
  Model model;
  model.add({.module = {std::shared_ptr<void>(), &module}});
  model.assign(Source{{}, "load_weights: the place"}.blame([&] {
    const Pretrained pretrained(location);
    return pretrained.load(model, {.adapters = pretrained.import_options({}).adapters});
  }));
}

}  // namespace stoker
