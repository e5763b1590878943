#include "stoker/formats/download.h"

#include <httplib.h>

#include "stoker/data/published_files.h"
#include "stoker/formats/checksum.h"
#include "tests/support/checks.h"
#include "tests/support/scratch.h"

namespace stoker::test {
namespace {

/// Serves the folder `site` on the loopback interface, behind a redirect as real mirrors often are.
class Download : public InScratchFolder {
 protected:
  Download() {
    ::setenv("no_proxy", "127.0.0.1", 1);
    fs::create_directory("site");
    server_.set_mount_point("/files", "site");
    server_.Get("/moved/(.*)", [this](const httplib::Request& request, httplib::Response& response) {
      ++requests_;
      response.set_redirect("/files/" + request.matches[1].str());
    });
    // It is busy at first, and then breaks off after every few bytes.
    server_.Get("/flaky", [this](const httplib::Request& request, httplib::Response& response) {
      ranges.push_back(request.get_header_value("Range"));
      if (ranges.size() == 1) response.status = 503;
      const auto send = [sent = false](size_t offset, size_t /*length*/, httplib::DataSink& sink) mutable {
        const std::string piece = std::string("0123456789").substr(offset, 4);
        return !std::exchange(sent, true) && sink.write(piece.data(), piece.size());
      };
      if (ranges.size() > 1) response.set_content_provider(10, "text/plain", send);
    });
    url_ = fmt::format("http://127.0.0.1:{}/moved", server_.bind_to_any_port("127.0.0.1"));
    thread_ = std::jthread([this] { server_.listen_after_bind(); });
    server_.wait_until_ready();
  }
  ~Download() override { server_.stop(); }

  Publication publish(const FileSet& downloads) const {
    Publication set{.title = "The set", .folder = "set", .url = url_, .files = {"a", "b"}};
    write_all("site", downloads);
    for (const auto& [name, bytes] : downloads) set.downloads.push_back({name, sha256_of("site/" + name)});
    return set;
  }
  int requests() const { return requests_; }
  std::string address(const std::string& path) const { return url_.substr(0, url_.rfind('/') + 1) + path; }

  std::vector<std::string> ranges;

 private:
  httplib::Server server_;
  std::string url_;
  std::atomic<int> requests_ = 0;
  std::jthread thread_;
};

TEST_F(Download, FetchesOnceIntoTheCache) {
  const Publication set = publish({{"a.gz", gzip("first")}, {"b.gz", gzip("second")}});
  EXPECT_EQ(*read_published(set, {}, {}).at("b").bytes, "second");
  EXPECT_EQ(*read_published(set, {}, {}).at("a").bytes, "first");
  EXPECT_EQ(requests(), 2);
  EXPECT_THAT(names_in("cache/data/set", /*hidden=*/true), ElementsAre("a.gz", "b.gz"));
}

TEST_F(Download, UnpacksAnArchiveFromAMirror) {
  Publication set = publish({{"set.tar.gz", gzip(tar({{"x/a", "first"}, {"../../b", "second"}, {"x/other", ""}}))}});
  const std::string mirror = std::exchange(set.url, "none:");
  EXPECT_EQ(*read_published(set, "root", mirror + "/").at("b").bytes, "second");
  EXPECT_THAT(names_in("root/set", /*hidden=*/true), ElementsAre("a", "b"));
  EXPECT_THAT(names_in("."), ElementsAre("cache", "root", "site"));
}

TEST_F(Download, AWrongFileIsNeverKeptAndTheNextTryGoesOn) {
  const Publication set = publish({{"a.gz", gzip("first")}, {"b.gz", gzip("second")}});
  fs::rename("site/b.gz", "b.gz");
  EXPECT_THAT([&] { read_published(set, "root", {}); }, is_refused("404", "b.gz", "data.root"));
  write("site/b.gz", gzip("forged"));
  EXPECT_THAT([&] { read_published(set, "root", {}); }, is_refused("b.gz", "checksum"));
  EXPECT_THAT(names_in("root/set", /*hidden=*/true), ElementsAre("a.gz"));
  fs::rename("b.gz", "site/b.gz");
  EXPECT_EQ(*read_published(set, "root", {}).at("b").bytes, "second");
  EXPECT_EQ(requests(), 4);
}

TEST_F(Download, TriesAgainFromWhereItBrokeOff) {
  download(address("flaky"), sha256_of_text("0123456789"), "a");
  EXPECT_EQ(read("a"), "0123456789");
  EXPECT_THAT(ranges, ElementsAre("", "", "bytes=4-", "bytes=8-"));

  // What a killed process left: a good start, all of it, and rubbish.
  write("site/b", "0123456789");
  for (const auto& [leftover, tries] : {std::pair{"0123", 1}, {"0123456789", 1}, {"oops", 2}}) {
    const int before = requests();
    write(".b.download", leftover);
    download(address("moved/b"), sha256_of_text("0123456789"), "b");
    EXPECT_EQ(requests() - before, tries) << leftover;
    EXPECT_EQ(read("b"), "0123456789");
    fs::remove("b");
  }
  EXPECT_THAT(names_in(".", /*hidden=*/true), ElementsAre("a", "site"));
}

TEST_F(Download, PrefersDebiansPackageWhereThereIsApt) {
  // An apt-get whose system index is empty, as it is in a fresh container.
  write("data.tar", tar({{"./usr/share/set/a.gz", gzip("packaged")}, {"./usr/share/set/b.gz", gzip("too")}}));
  const std::string payload = read("data.tar");
  write("set.deb", fmt::format("!<arch>\n{:16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n{}", "data.tar", 0, 0, 0, 100644,
                               payload.size(), payload));
  write("bin/apt-get", fmt::format("#!/bin/sh\ncase \"$*\" in *Lists*update) touch updated ;; *Lists*'download "
                                   "the-set') test -e updated && cp {} . ;; *) exit 100 ;; esac\n",
                                   fs::absolute("set.deb").string()));
  fs::permissions("bin/apt-get", fs::perms::owner_all);
  const std::string path = std::getenv("PATH");
  ::setenv("PATH", (fs::absolute("bin").string() + ":" + path).c_str(), 1);

  Publication set = publish({{"a.gz", gzip("published")}, {"b.gz", gzip("too")}});
  set.debian_package = "the-set";
  EXPECT_EQ(*read_published(set, "with", {}).at("a").bytes, "packaged");
  EXPECT_THAT(names_in("with/set", /*hidden=*/true), ElementsAre("a.gz", "b.gz"));
  set.debian_package = "unknown";
  EXPECT_EQ(*read_published(set, "without", {}).at("a").bytes, "published");
  ::setenv("PATH", path.c_str(), 1);
}

}  // namespace
}  // namespace stoker::test
