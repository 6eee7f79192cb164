// Any PyTorch model that follows the contract of docs/torch.md. Nothing here needs LibTorch until
// such a model is loaded.
#pragma once

#include <memory>
#include <string>

#include "core/model.h"

namespace halo::torch_model {

/// Whether a zip archive is a model to run, as opposed to a checkpoint.
bool is_torch_model(const std::string& path);

std::unique_ptr<Model> load_model(const std::string& path, const LoadOptions& options);

}  // namespace halo::torch_model
