# shellcheck shell=bash
eval "$(stoker completion bash)"
