#pragma once

#include "stoker/kernels/dispatch.h"

/// The reference implementation of the kernels, in plain ATen. Each function here fills in its part of the table.
namespace stoker::kernels::aten {

void add_layer_kernels(KernelTable& table);
void add_sequence_kernels(KernelTable& table);
void add_padded_kernels(KernelTable& table);
void add_decoder_kernels(KernelTable& table);
void add_optimizer_kernels(KernelTable& table);

}  // namespace stoker::kernels::aten
