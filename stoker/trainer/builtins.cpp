#include "stoker/trainer/builtins.h"

#include "stoker/data/images/image_folder.h"
#include "stoker/data/images/mixers.h"
#include "stoker/data/images/published_sets.h"
#include "stoker/data/images/rand_augment.h"
#include "stoker/data/images/transforms.h"
#include "stoker/data/text/parallel_text.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/models/bert_options.h"
#include "stoker/models/convnet.h"
#include "stoker/models/lenet.h"
#include "stoker/models/resnet.h"
#include "stoker/models/transformer.h"
#include "stoker/optim/adam.h"
#include "stoker/optim/lamb.h"
#include "stoker/optim/muon.h"
#include "stoker/optim/schedules.h"
#include "stoker/optim/sgd.h"
#include "stoker/optim/thor.h"
#include "stoker/tasks/image_classification.h"
#include "stoker/tasks/text_tasks.h"
#include "stoker/tasks/translation.h"
#include "stoker/trainer/hooks/early_stopping.h"

namespace stoker {

Registry builtin_components() {
  Registry registry;
  registry.add<ImageClassificationOptions, BertPretrainingOptions, TextClassificationOptions, TranslationOptions>();
  registry.add<MnistOptions, FashionMnistOptions, Cifar10Options, Cifar100Options, ImageFolderOptions>();
  registry.add<BertRecordsOptions, TextCorpusOptions, TextTableOptions, ParallelTextOptions>();
  registry.add<Resize, RandomCrop, CenterCrop, RandomResizedCrop, HorizontalFlip, Normalize, Cutout, RandAugment, Mixup,
               Cutmix>();
  registry.add<LeNetOptions, ConvNetOptions, ResNet8Options, ResNet18Options, ResNet34Options, ResNet50Options,
               BertOptions, TransformerOptions>();
  registry.add<SgdOptions, AdamOptions, AdamWOptions, LambOptions, ThorOptions, MuonOptions>();
  registry.add<ConstantScheduleOptions, StepScheduleOptions, CosineScheduleOptions, PolynomialScheduleOptions,
               ExponentialScheduleOptions, InverseSqrtScheduleOptions, PlateauScheduleOptions>();
  registry.add<Accuracy, Top5Accuracy>();
  registry.add<EarlyStoppingOptions>();
  return registry;
}

}  // namespace stoker
