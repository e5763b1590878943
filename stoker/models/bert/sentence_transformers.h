#pragma once

#include "stoker/data/text/text_schema.h"
#include "stoker/models/checkpoint_adapter.h"

/// The files in which sentence-transformers says what comes after the encoder.
namespace stoker::bert {

/// Returns the options `pooling` and `normalize` that a model's `modules.json` stands for. The map is empty if there is
/// no such file. With `refuses_others`, it throws if the model has a module or a kind of pooling that Stoker lacks.
Value pooling_options(const ModelConfig& config, bool refuses_others);

/// Returns the files with which sentence-transformers loads an embedding model that has these options.
ExportFiles sentence_transformers_files(const Json& model, const TextSchema& text);

}  // namespace stoker::bert
