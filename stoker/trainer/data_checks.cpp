#include "stoker/trainer/data_checks.h"

#include <algorithm>

namespace stoker {
namespace {

void expect_same_on_all_ranks(const Group& group, const std::string& what, const Json& own) {
  const std::vector<Json> all = group.gather(own);
  const auto odd = std::ranges::find_if(all, [&](const Json& other) { return other != all.front(); });
  if (odd != all.end())
    throw InputError("rank {} has read other {} than rank 0; give every host the same files", odd - all.begin(), what);
}

}  // namespace

void check_ranks_agree(const Setup& setup, const std::string& fingerprint) {
  expect_same_on_all_ranks(setup.engine.group(), "data", fingerprint);
  expect_same_on_all_ranks(setup.engine.group(), "settings", setup.recipe.write().str());
}

void check_same_data(const Setup& setup, const std::string& fingerprint, const Checkpoint& checkpoint) {
  const Json& state = checkpoint.state();
  const Json unreadable = state.value("unreadable", Json());
  if (state.at("data") == fingerprint) return;
  if (!unreadable.is_null() &&
      unreadable.at("data") == setup.data->fingerprint_without(unreadable.at("file").get<std::string>()))
    return;
  const std::string way_back = unreadable.is_null() ? "point it at the same data"
                                                    : fmt::format(
                                                          "only {} may have changed, and it must be there (an empty "
                                                          "file will do, with data.skip_unreadable=true)",
                                                          unreadable.at("file").get<std::string>());
  const Source data = setup.recipe.source.at("data");
  data.at(data.value.find("train") == nullptr ? "root" : "train")
      .fail(fmt::format("leads to other samples than {0} was trained on; {1}. To go on from those weights with the new "
                        "data, use another --out and init.from={0}. To start anew, add --fresh",
                        checkpoint.folder().string(), way_back));
}

}  // namespace stoker
