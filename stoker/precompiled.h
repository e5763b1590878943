// The heavy headers, compiled once. Sources still include what they use.
#pragma once

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/autograd.h>
#include <torch/nn/module.h>

#include <filesystem>
#include <nlohmann/json.hpp>
