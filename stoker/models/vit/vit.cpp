#include "stoker/models/vit/vit.h"

#include "stoker/models/vit/adapter.h"
#include "stoker/models/vit/network.h"

namespace stoker {

void VitOptions::describe(Fields& fields) {
  fields.add("family", family,
             "The variant. dinov2 learns a factor on each sublayer, and its head also reads the mean of the patches");
  fields.add("size", size,
             "A preset for layers × hidden. From tiny to large: 12 × 192, 12 × 384, 12 × 768 and 24 × 1024");
  fields.add("layers", layers, "The number of layers. By default it follows from size").at_least(1).at_most(1000);
  fields.add("hidden", hidden, "The width of a patch's vector. By default it follows from size")
      .at_least(1)
      .at_most(65536);
  fields.add("heads", heads, "The number of attention heads. By default it is hidden / 64").at_least(1);
  fields.add("feed_forward", feed_forward, "The width inside each layer's MLP. By default it is 4 × hidden")
      .at_least(1)
      .at_most(1 << 20);
  fields
      .add("patch_size", patch_size,
           "The side of a patch in pixels. It must divide the height and the width of the images")
      .at_least(1)
      .at_most(1024);
  fields.add("dropout", dropout, "The dropout rate after the embeddings and each sublayer. 0 turns dropout off")
      .at_least(0)
      .below(1);
  fields.add("attention_dropout", attention_dropout, "The dropout rate of the attention probabilities. 0 turns it off")
      .at_least(0)
      .below(1);
  fields
      .add("stochastic_depth", stochastic_depth,
           "The probability that an image skips a sublayer of the last layer in training. It rises linearly from 0 in "
           "the "
           "first layer. 0 turns this off")
      .at_least(0)
      .below(1);
  fields.add("qkv_bias", qkv_bias, "Whether the query, key and value projections have biases");
  fields.add("norm_epsilon", norm_epsilon, "The constant that LayerNorm adds to the variance").above(0);
  fields.add("initializer_range", initializer_range, "The standard deviation of the initial weights").above(0);
}

void VitOptions::complete() {
  constexpr std::array<int64_t, 4> kWidths{192, 384, 768, 1024};
  const int64_t width = hidden.value_or(kWidths.at(static_cast<size_t>(size)));
  const int64_t head_count = heads.value_or(std::max<int64_t>(1, width / 64));
  if (width % head_count != 0) throw OptionError("heads", "must divide hidden, which is {}; got {}", width, head_count);
  layers = layers.value_or(size == VitSize::kLarge ? 24 : 12);
  hidden = width;
  heads = head_count;
  feed_forward = feed_forward.value_or(4 * width);
}

std::unique_ptr<Model> VitOptions::build(const Model::Context& context) const {
  const ImageSchema images = ImageSchema::from(context.schema);
  const Size image = images.train_size;
  if (images.eval_size != image) {
    throw OptionError(
        "", "vit takes images of one size; got {} for training and {} for evaluation. Make data.transforms agree",
        image.str(), images.eval_size.str());
  }
  if (image.height % patch_size != 0 || image.width % patch_size != 0) {
    throw OptionError("patch_size",
                      "must divide the sides of the images, which are {}; got {}. Use images whose sides are multiples "
                      "of it, such as {} pixels",
                      image.str(), patch_size, (image.height / patch_size + 1) * patch_size);
  }
  VitOptions completed = *this;
  completed.complete();
  const Size grid{image.height / patch_size, image.width / patch_size};
  std::unique_ptr<Model> model = vit::build_network(completed, images, grid, context.tensor);
  model->import_rules = vit::import_rules(completed, grid);
  return model;
}

std::shared_ptr<const CheckpointAdapter> VitOptions::adapter() { return vit::make_adapter(); }

}  // namespace stoker
