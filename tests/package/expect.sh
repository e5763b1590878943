# shellcheck shell=bash
# The assertions of the scripts in this folder. They write the file `errors` in the current folder.

# expect PATTERN COMMAND...: the command succeeds, and its standard output matches.
expect() {
  local output
  if ! output=$("${@:2}" 2>errors) || [[ ! $output =~ $1 ]]; then
    printf '%s should have printed %s:\n%s\n' "${*:2}" "$1" "$output"
    cat errors
    exit 1
  fi
}

# expect_error PATTERN COMMAND...: the command fails, and its standard error matches.
expect_error() {
  if "${@:2}" >/dev/null 2>errors || [[ ! $(<errors) =~ $1 ]]; then
    printf '%s should have failed with %s:\n' "${*:2}" "$1"
    cat errors
    exit 1
  fi
}
