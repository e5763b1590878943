#pragma once

#include <functional>
#include <optional>
#include <string>

#include "stoker/base/json.h"

namespace stoker {

/// Calls the REST interface of an MLflow tracking server (https://mlflow.org/docs/latest/api_reference/rest-api.html).
/// It authenticates as MLflow's own client does: with `MLFLOW_TRACKING_USERNAME` and `MLFLOW_TRACKING_PASSWORD`, or
/// with `MLFLOW_TRACKING_TOKEN`. A failed call throws an `InputError`, whose message never contains the address.
class MlflowClient {
 public:
  /// A call in progress is abandoned within a second once `should_stop` returns true.
  MlflowClient(std::string uri, std::function<bool()> should_stop);

  /// Sends `body` to an endpoint such as "runs/create", and returns the server's answer.
  Json post(const std::string& endpoint, const Json& body) const;
  /// Returns the id of the experiment with this name, which it creates if there is none.
  std::string experiment_id(const std::string& name) const;

 private:
  /// Returns nothing if the server says that the resource does not exist. Without a body, the request is a GET.
  std::optional<Json> call(const std::string& endpoint, const std::optional<Json>& body) const;

  std::string uri_;
  std::string user_;
  std::string password_;
  std::string token_;
  std::function<bool()> should_stop_;
};

}  // namespace stoker
