#include "stoker/formats/shards.h"

#include "stoker/base/error.h"
#include "stoker/formats/location.h"

namespace stoker {
namespace {

/// Returns the file name of each tensor's shard.
std::map<std::string, std::string> read_weight_map(const fs::path& index) {
  const Json listed = read_json_object(index).value("weight_map", Json());
  if (!listed.is_object() || listed.empty())
    throw InputError("{} has no weight_map; save the model again with save_pretrained", index.string());
  std::map<std::string, std::string> files;
  for (const auto& [tensor, file] : listed.items()) {
    const fs::path name = file.is_string() ? file.get<std::string>() : "";
    if (name.empty() || name != name.filename() || name.string().starts_with('.') || is_shard_index(name))
      throw InputError("{}: the shard of {} must be a file in the same folder; got {}", index.string(), tensor,
                       dump(file));
    files[tensor] = name;
  }
  return files;
}

class ShardedReader final : public TensorReader {
 public:
  explicit ShardedReader(const fs::path& index) : TensorReader(index) {
    for (const auto& [tensor, file] : read_weight_map(index)) {
      std::unique_ptr<TensorReader>& shard = shards_[file];
      if (!shard) shard = TensorReader::open(index.parent_path() / file);
      const TensorEntry* entry = shard->find(tensor);
      if (entry == nullptr) {
        throw InputError("{} does not hold {}, as {} says it does; get all the files from the same place",
                         shard->path().string(), tensor, index.filename().string());
      }
      add(*entry);
      shard_of_entry_.push_back(shard.get());
    }
  }

 private:
  void read_at(size_t number, std::span<char> buffer) const override {
    shard_of_entry_[number]->read(entries()[number], buffer);
  }

  std::map<std::string, std::unique_ptr<TensorReader>> shards_;
  std::vector<const TensorReader*> shard_of_entry_;  // The shard that holds each entry.
};

}  // namespace

std::set<std::string> shard_names(const fs::path& index) {
  std::set<std::string> names;
  for (const auto& [tensor, file] : read_weight_map(index)) names.insert(file);
  return names;
}

std::unique_ptr<TensorReader> open_shards(const fs::path& index) { return std::make_unique<ShardedReader>(index); }

}  // namespace stoker
