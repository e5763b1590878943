#include "stoker/formats/mlflow_client.h"

#include "stoker/base/error.h"
#include "stoker/base/process.h"
#include "stoker/formats/curl_handle.h"

namespace stoker {
namespace {

constexpr long kMlflowTimeoutSeconds = 60;
constexpr curl_off_t kMaxMlflowAnswerBytes = 50'000'000;

size_t append_answer(char* data, size_t /*one*/, size_t size, std::string* answer) {
  answer->append(data, size);
  return size;
}

int poll_for_stop(const std::function<bool()>* should_stop, curl_off_t /*total*/, curl_off_t /*done*/,
                  curl_off_t /*upload_total*/, curl_off_t /*uploaded*/) {
  return (*should_stop)() ? 1 : 0;
}

}  // namespace

MlflowClient::MlflowClient(std::string uri, std::function<bool()> should_stop)
    : uri_(std::move(uri)),
      user_(environment_variable("MLFLOW_TRACKING_USERNAME")),
      password_(environment_variable("MLFLOW_TRACKING_PASSWORD")),
      token_(environment_variable("MLFLOW_TRACKING_TOKEN")),
      should_stop_(std::move(should_stop)) {
  while (uri_.ends_with('/')) uri_.pop_back();
}

Json MlflowClient::post(const std::string& endpoint, const Json& body) const {
  const std::optional<Json> answer = call(endpoint, body);
  if (!answer) throw InputError("the server no longer has the run or its experiment");
  return *answer;
}

std::string MlflowClient::experiment_id(const std::string& name) const {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(curl_easy_escape(nullptr, name.c_str(), 0), curl_free);
  const auto found = call(fmt::format("experiments/get-by-name?experiment_name={}", escaped.get()), std::nullopt);
  return (found ? found->at("experiment") : post("experiments/create", {{"name", name}})).at("experiment_id");
}

std::optional<Json> MlflowClient::call(const std::string& endpoint, const std::optional<Json>& body) const {
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  const CurlHandle handle = make_curl_handle();
  CURL* curl = handle.get();
  std::string text;
  curl_easy_setopt(curl, CURLOPT_URL, fmt::format("{}/api/2.0/mlflow/{}", uri_, endpoint).c_str());
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, kMlflowTimeoutSeconds);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // A name lookup that hangs must not delay the end of the run.
  curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, kMaxMlflowAnswerBytes);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_answer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &text);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, poll_for_stop);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &should_stop_);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (body) {
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, dump(*body).c_str());
  }
  if (!user_.empty()) {
    curl_easy_setopt(curl, CURLOPT_USERNAME, user_.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, password_.c_str());
  } else if (!token_.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) throw InputError("{}", curl_easy_strerror(code));

  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  Json answer = parse_json(text);
  if (status == 200 && answer.is_object()) return answer;
  if (status == 401 || status == 403)
    throw InputError(
        "the server refuses access (status {}); set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and "
        "MLFLOW_TRACKING_PASSWORD",
        status);
  if (!answer.is_object() || !answer.contains("error_code"))
    throw InputError("the answer, with status {}, is not MLflow's; check the address", status);
  if (answer["error_code"] == "RESOURCE_DOES_NOT_EXIST") return std::nullopt;
  throw InputError("the server answers: {:.300}", answer.value("message", ""));
}

}  // namespace stoker
