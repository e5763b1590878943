#include "stoker/formats/hub.h"

#include <fmt/ranges.h>

#include <limits>

#include "stoker/base/process.h"
#include "stoker/base/text.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/download.h"

namespace stoker {
namespace {

/// Returns the value of the first of these environment variables that is set, or else `fallback`.
std::string first_variable_of(std::initializer_list<const char*> names, const std::string& fallback) {
  for (const char* name : names) {
    if (std::string value = environment_variable(name); !value.empty()) return value;
  }
  return fallback;
}

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = lowercase(first_variable_of(names, ""));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

fs::path hub_home() {
  return expand_home(
      first_variable_of({"HF_HOME"}, first_variable_of({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
}

std::string read_trimmed(const fs::path& file) {
  return fs::exists(file) ? std::string(trim(read_file(file, 10'000))) : "";
}

std::string hub_token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  const fs::path file = expand_home(first_variable_of({"HF_TOKEN_PATH"}, hub_home() / "token"));
  return std::string(trim(first_variable_of({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}, read_trimmed(file))));
}

/// Returns the hash in a response header. It becomes part of a file name, so anything but a hash gives "".
std::string hash_in(const Response& response, const std::string& header) {
  const auto found = response.headers.find(header);
  std::string value = found == response.headers.end() ? "" : found->second;
  if (value.starts_with("W/")) value.erase(0, 2);
  std::erase(value, '"');
  return value.size() <= 64 && value.find_first_not_of("0123456789abcdef") == std::string::npos ? value : "";
}

/// One model's folder in the cache.
class CachedModel {
 public:
  CachedModel(const std::string& model, const std::string& revision)
      : model_(model),
        revision_(revision),
        folder_(expand_home(first_variable_of({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub")) /
                fmt::format("models--{}", fmt::join(split(model, '/'), "--"))),
        commit_(revision.size() == 40 ? revision : read_trimmed(folder_ / "refs" / revision)) {}

  std::optional<fs::path> first_of(const std::vector<std::string>& names) {
    const bool is_offline = is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
    const auto is_known = [&](const std::string& name) {
      return !commit_.empty() && (fs::exists(snapshot(name)) || fs::exists(no_exist_marker(name)));
    };
    for (const std::string& name : names) {
      if (!is_known(name) && !is_offline) fetch(name);
      if (!commit_.empty() && fs::exists(snapshot(name))) return snapshot(name);
    }
    if (is_offline && !is_known(names.front()) && !fs::exists(unconfirmed_no_exist_marker(names.front()))) {
      throw NotCached("{} of hf://{} is not in {}, and HF_HUB_OFFLINE is set; unset it once", names.front(), model_,
                      folder_.parent_path().string());
    }
    return std::nullopt;
  }

 private:
  fs::path snapshot(const std::string& name) const { return folder_ / "snapshots" / commit_ / name; }
  fs::path no_exist_marker(const std::string& name) const { return folder_ / ".no_exist" / commit_ / name; }

  /// Returns the marker for a 404 without an error code, as a mirror may send. Only Stoker reads it, and only offline.
  fs::path unconfirmed_no_exist_marker(const std::string& name) const {
    return folder_ / ".stoker-absent" / revision_ / name;
  }

  static void write(const fs::path& path, const std::string& text) {
    make_folder(path.parent_path());
    write_file_atomically(path, text);
  }

  void fetch(const std::string& name) {
    std::string endpoint = first_variable_of({"HF_ENDPOINT"}, "https://huggingface.co");
    while (endpoint.ends_with('/')) endpoint.pop_back();
    const auto url = [&] {
      const std::string revision = fmt::format("{}", fmt::join(split(revision_, '/'), "%2F"));  // As in refs/pr/1.
      return fmt::format("{}/{}/resolve/{}/{}", endpoint, model_, commit_.empty() ? revision : commit_, name);
    };
    const auto refusal = [&](long status) {
      return InputError(
          "cannot get hf://{}: {} answers with status {}. Check the name and the revision; a private model needs "
          "HF_TOKEN",
          model_, url(), status);
    };
    const Response about = fetch_headers(url(), hub_token());
    const auto code = about.headers.find("x-error-code");
    const std::string error = code == about.headers.end() ? "" : code->second;
    if (about.status == 404 && error.empty()) {
      if (!commit_.empty()) write(unconfirmed_no_exist_marker(name), "");
      return;
    }
    const std::string commit = commit_.empty() ? hash_in(about, "x-repo-commit") : commit_;
    if (commit.empty() || (about.status != 200 && error != "EntryNotFound")) throw refusal(about.status);
    if (commit_.empty()) write(folder_ / "refs" / revision_, commit_ = commit);
    if (about.status != 200) {
      write(no_exist_marker(name), "");
      return;
    }

    // Large files are named by their SHA-256, and so can be checked.
    const std::string tag = hash_in(about, about.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
    const fs::path blob = folder_ / "blobs" / (tag.empty() ? sha256_of_text(url()) : tag);
    make_folder(blob.parent_path());
    if (!fs::exists(blob))
      download(url(), tag.size() == 64 ? tag : "", blob, hub_token(), std::numeric_limits<int64_t>::max());
    make_folder(snapshot(name).parent_path());
    std::error_code unlinkable;
    fs::create_symlink("../../blobs" / blob.filename(), snapshot(name), unlinkable);
    if (!fs::exists(snapshot(name))) fs::rename(blob, snapshot(name));
  }

  std::string model_;
  std::string revision_;
  fs::path folder_;
  std::string commit_;
};

}  // namespace

std::optional<fs::path> hub_file(const std::string& model, const std::string& revision,
                                 const std::vector<std::string>& names) {
  return CachedModel(model, revision).first_of(names);
}

}  // namespace stoker
