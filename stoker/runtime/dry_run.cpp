#include "stoker/runtime/dry_run.h"

#include "stoker/runtime/allocator.h"
#include "stoker/runtime/shape_rules.h"

namespace stoker {
namespace {

thread_local bool is_dry_run = false;

}  // namespace

DryRun::DryRun() {
  register_shape_rules();
  install_caching_allocator();
  is_dry_run = true;
}

DryRun::~DryRun() { is_dry_run = false; }

c10::Device DryRun::device() { return is_dry_run ? c10::kMeta : c10::kCPU; }

}  // namespace stoker
