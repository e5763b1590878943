#pragma once

#include "stoker/config/registry.h"

namespace stoker::test {

/// The built-ins, and components that a user might add, made to reach corners that those do not:
///
/// - data `sequences`: one sample for each of `lengths`, with that many labelled tokens; a negative one cannot
///   be loaded. Training takes only the first `train_samples`.
/// - task `tagging`: a label for each token, so the loss is a mean over a count that differs between samples.
/// - model `tagger`: a stock LibTorch module with a tied, a frozen and an unused parameter, and one that only
///   samples of exactly two tokens use.
/// - model `dropout_net`: a stock LibTorch classifier of images, with dropout.
/// - model `split_mlp`: two layers for images of 16×16 that a tensor group can divide. The first block passes one of
///   its parameters on to the second.
/// - model `short_of_memory`: a linear layer for images of 16×16. While the file `short-of-memory` exists, data rank 1
///   has memory for only two samples at a time.
/// - task `scripted`: image classification with a metric `score`, which is `scores[step - 1]`; -1 stands for NaN.
///   It needs the hook `script_clock`.
/// - hook `memory_hog`: holds a tensor of `bytes` once `after` steps are done.
/// - hook `keep_samples`: writes all the training samples to the run's `samples.safetensors`.
/// - hook `keep_first_step`: saves a checkpoint after the first step.
/// - hook `count_third_step`: writes what rank 0 asks of its simulated GPU in that step to the run's `third_step.json`.
/// - transform `dawdle`: takes its time.
Registry toy_components();

}  // namespace stoker::test
