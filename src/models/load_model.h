#pragma once

#include <memory>
#include <string>

#include "core/model.h"

namespace halo {

/// Opens a model of any kind; the file's content, not its name, says which. Throws an `Error` that
/// names the file, also for an element or keyword that the model does not have.
std::unique_ptr<Model> load_model(const std::string& path, const LoadOptions& options);

}  // namespace halo
