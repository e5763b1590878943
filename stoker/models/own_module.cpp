#include "stoker/models/own_module.h"

#include "stoker/models/stock_runner.h"
#include "stoker/runtime/dry_run.h"

namespace stoker {

std::unique_ptr<Model> OwnModule::build() const {
  if (!module_) throw OptionError("", "has no module; give it one");
  if (!built_->expired())
    throw OptionError("", "is one module, and this layout needs a second to try out; set train.micro_batch_size");
  TORCH_CHECK(!DryRun::device().is_meta(), "a dry run would empty the module's weights");

  // The deleter below undoes what `Model::freeze` did to the module, once the model is destroyed.
  Tensors trainable = module_->parameters();
  std::erase_if(trainable, [](const at::Tensor& parameter) { return !parameter.requires_grad(); });
  const std::shared_ptr<Forward> forward(new Forward(forward_), [module = module_, trainable](const Forward* own) {
    for (const at::Tensor& parameter : trainable) parameter.set_requires_grad(true);
    module->train(module->is_training());
    delete own;
  });
  *built_ = forward;
  auto model = std::make_unique<Model>();
  const auto runner = std::make_shared<StockRunner>(module_, forward);
  model->add({"", module_, [runner](const Tensors& inputs) { return (*runner)(inputs); }});
  return model;
}

}  // namespace stoker
