#pragma once

#include "stoker/kernels/gpu/cuda/batch_norm.h"
#include "stoker/kernels/gpu/cuda/elementwise.h"
#include "stoker/kernels/gpu/cuda/logits.h"
#include "stoker/kernels/gpu/cuda/row_norm.h"
