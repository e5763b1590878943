#include "stoker/cli/cli.h"

#include <c10/util/Exception.h>

#include <csignal>

#include "stoker/base/exit_status.h"
#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/cli/dispatch.h"
#include "stoker/cli/output.h"
#include "stoker/comm/job.h"
#include "stoker/recipe/recipe.h"
#include "stoker/trainer/builtins.h"
#include "stoker/trainer/failure.h"

namespace stoker {
namespace {

/// Returns the status to exit with. Only a launcher or a sweep gets the detailed statuses.
int status_for_parent(int status) {
  return environment_variable(kDetailedStatusVariable).empty() ? public_status(status) : status;
}

int run_and_report_errors(int argc, const char* const* argv, const Registry& registry,
                          const std::string& default_recipe) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file-size limit should fail the write, as a full disk does.
  std::optional<Job> job;
  try {
    const auto join = [&]() -> const Group& { return job.emplace().world(); };
    const int status =
        cli::dispatch(fs::path(argv[0]).filename(), {argv + 1, argv + argc}, registry, default_recipe, join);
    if (status < kSignalBase) cli::finish_output();  // After a hangup there is nowhere to write.
    return status_for_parent(status);
  } catch (const std::exception&) {
    const Failure failure = current_failure(job ? job->world().rank() : 0);
    const int status = status_for_parent(failure.status);
    if (!job || job->world().size() == 1) {
      log::info("error: {}", failure.message);
      return status;
    }
    job->report(failure);
    log::info("error on rank {}: {}", failure.rank, failure.message);
    Job::abort(status);
  }
}

}  // namespace

int run_command(int argc, const char* const* argv, const Registry& registry) {
  return run_and_report_errors(argc, argv, registry, "");
}

int run_command(int argc, const char* const* argv, const Recipe& recipe) {
  Registry registry = builtin_components();
  registry.adopt(recipe.name, recipe.write());
  return run_and_report_errors(argc, argv, registry, recipe.name);
}

}  // namespace stoker
