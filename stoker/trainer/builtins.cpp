#include "stoker/trainer/builtins.h"

#include "stoker/data/images/image_folder.h"
#include "stoker/data/images/image_table.h"
#include "stoker/data/images/mixers.h"
#include "stoker/data/images/published_sets.h"
#include "stoker/data/images/rand_augment.h"
#include "stoker/data/images/transforms.h"
#include "stoker/data/tensor_files.h"
#include "stoker/data/text/chat_sets.h"
#include "stoker/data/text/parallel_text.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/hooks/early_stopping.h"
#include "stoker/hooks/mlflow.h"
#include "stoker/models/auto_model.h"
#include "stoker/models/bert/bert.h"
#include "stoker/models/convnet/convnet.h"
#include "stoker/models/exported/exported.h"
#include "stoker/models/gpt2/gpt2.h"
#include "stoker/models/lenet/lenet.h"
#include "stoker/models/llama/llama.h"
#include "stoker/models/resnet/resnet.h"
#include "stoker/models/transformer/transformer.h"
#include "stoker/models/vit/vit.h"
#include "stoker/optim/adam.h"
#include "stoker/optim/lamb.h"
#include "stoker/optim/muon.h"
#include "stoker/optim/schedules.h"
#include "stoker/optim/sgd.h"
#include "stoker/optim/thor.h"
#include "stoker/tasks/image_classification.h"
#include "stoker/tasks/language_tasks.h"
#include "stoker/tasks/supervised.h"
#include "stoker/tasks/text_tasks.h"
#include "stoker/tasks/translation.h"

namespace stoker {

Registry builtin_components() {
  Registry registry;
  registry.add<ImageClassificationOptions, ImageRegressionOptions, BertPretrainingOptions, TextClassificationOptions,
               TextRegressionOptions, TokenClassificationOptions, TextEmbeddingOptions, TranslationOptions,
               LanguageModelingOptions, PreferenceOptions, Supervised>();
  registry
      .add<MnistOptions, FashionMnistOptions, Cifar10Options, Cifar100Options, ImageFolderOptions, ImageTableOptions>();
  registry.add<BertRecordsOptions, TextCorpusOptions, TextTableOptions, TaggedTextOptions, ParallelTextOptions,
               ChatOptions, PreferencesOptions, TensorFileOptions>();
  registry.add<Resize, RandomCrop, CenterCrop, RandomResizedCrop, HorizontalFlip, Normalize, Cutout, RandAugment, Mixup,
               Cutmix>();
  registry.add<AutoModelOptions, LeNetOptions, ConvNetOptions, ResNet8Options, ResNet18Options, ResNet34Options,
               ResNet50Options, BertOptions, TransformerOptions>();
  registry.add<VitOptions, LlamaOptions, Gpt2Options, ExportedOptions>();
  registry.add<SgdOptions, AdamOptions, AdamWOptions, LambOptions, ThorOptions, MuonOptions>();
  registry.add<ConstantScheduleOptions, StepScheduleOptions, CosineScheduleOptions, PolynomialScheduleOptions,
               ExponentialScheduleOptions, InverseSqrtScheduleOptions, PlateauScheduleOptions>();
  registry.add<Accuracy, Top5Accuracy>();
  registry.add<EarlyStoppingOptions, MlflowOptions>();
  return registry;
}

}  // namespace stoker
