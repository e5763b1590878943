// The heavy headers of the layers that use LibTorch, compiled once. Sources still include what they use.
#pragma once

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/autograd.h>
#include <torch/nn/module.h>

#include "stoker/precompiled_core.h"
