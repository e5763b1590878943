#include "stoker/formats/hub.h"

#include <httplib.h>

#include <thread>

#include "stoker/formats/checksum.h"
#include "tests/support/checks.h"
#include "tests/support/scratch.h"

namespace stoker::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kCommit = "0123456789abcdef0123456789abcdef01234567";

/// A hub on the loopback interface with one private model, whose large files lie behind a redirect.
class Hub : public InScratchFolder {
 protected:
  Hub() {
    server_.Get("/org/name/resolve/.+/(.*)", [this](const httplib::Request& request, httplib::Response& response) {
      ++requests;
      response.status = 401;
      if (request.get_header_value("Authorization") != "Bearer secret") return;
      response.set_header("X-Repo-Commit", request.matches[1] == "climbing" ? "../../../../outside" : kCommit);
      response.status = 404;
      if (request.matches[1] == "absent") response.set_header("X-Error-Code", "EntryNotFound");
      if (request.matches[1] == "absent" || request.matches[1] == "unexplained") return;
      if (Clock::now() < busy_until.load()) {
        response.status = 429;
        response.set_header("Retry-After", "1");
        return;
      }
      response.set_header("X-Linked-Etag", "\"" + sha256_of_text(request.matches[1].str()) + "\"");
      response.set_redirect("/blob");
    });
    server_.Get("/blob", [](const httplib::Request& /*request*/, httplib::Response& response) {
      response.set_content("weights", "text/plain");
    });
    const int port = server_.bind_to_any_port("127.0.0.1");
    thread_ = std::jthread([this] { server_.listen_after_bind(); });
    server_.wait_until_ready();
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
                             "HF_TOKEN", "HF_TOKEN_PATH"})
      ::unsetenv(name);
    ::setenv("HF_ENDPOINT", fmt::format("http://127.0.0.1:{}/", port).c_str(), 1);
    ::setenv("HF_HOME", fs::absolute("home").c_str(), 1);
    ::setenv("no_proxy", "127.0.0.1", 1);
  }
  ~Hub() override { server_.stop(); }

  std::atomic<int> requests = 0;
  std::atomic<Clock::time_point> busy_until;

 private:
  httplib::Server server_;
  std::jthread thread_;
};

TEST_F(Hub, FilesGoIntoItsUsualCacheOnce) {
  write("home/token", "secret\n");
  const fs::path model = fs::absolute("home/hub/models--org--name");
  for (int time = 0; time < 2; ++time) {
    EXPECT_EQ(hub_file("org/name", "main", {"weights"}), model / "snapshots" / kCommit / "weights");
    EXPECT_EQ(hub_file("org/name", "main", {"absent"}), std::nullopt);
  }
  EXPECT_EQ(requests, 3);
  EXPECT_EQ(read(model / "refs/main"), kCommit);
  EXPECT_EQ(fs::canonical(model / "snapshots" / kCommit / "weights"), model / "blobs" / sha256_of_text("weights"));
  EXPECT_THAT([] { hub_file("org/name", "main", {"damaged"}); }, is_refused("damaged", "checksum"));
  EXPECT_THAT(names_in(model / "snapshots" / kCommit, true), ElementsAre("weights"));
}

TEST_F(Hub, RecordsAsAbsentOnlyWhatTheHubCallsSo) {
  ::setenv("HF_TOKEN", "secret", 1);
  EXPECT_TRUE(hub_file("org/name", "refs/pr/1", {"absent", "unexplained", "weights"}));
  EXPECT_THAT(names_in(fs::path("home/hub/models--org--name/.no_exist") / kCommit), ElementsAre("absent"));

  ::setenv("HF_HUB_OFFLINE", "1", 1);
  for (const char* name : {"absent", "unexplained"}) EXPECT_EQ(hub_file("org/name", "refs/pr/1", {name}), std::nullopt);
  EXPECT_THAT([] { hub_file("org/name", "refs/pr/1", {"config.json"}); }, is_refused("config.json", "HF_HUB_OFFLINE"));
}

TEST_F(Hub, WaitsAsLongAsItIsAskedTo) {
  ::setenv("HF_TOKEN", "secret", 1);
  busy_until = Clock::now() + std::chrono::milliseconds(990);
  EXPECT_TRUE(hub_file("org/name", "main", {"weights"}));
  EXPECT_LE(requests, 3) << "one refusal, the headers and the file";
}

TEST_F(Hub, CannotNameAPlaceOutsideItsFolder) {
  ::setenv("HF_TOKEN", "secret", 1);
  EXPECT_THAT([] { hub_file("org/name", "main", {"climbing"}); }, is_refused("hf://org/name"));
  EXPECT_THAT(names_in("."), ElementsAre());
}

TEST_F(Hub, SaysWhyItHasNoModel) {
  EXPECT_THAT([] { hub_file("org/name", "main", {"weights"}); }, is_refused("hf://org/name", "401", "HF_TOKEN"));
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_THAT([] { hub_file("org/name", "main", {"weights"}); }, is_refused("HF_HUB_OFFLINE"));
  EXPECT_EQ(requests, 1);
}

}  // namespace
}  // namespace stoker::test
