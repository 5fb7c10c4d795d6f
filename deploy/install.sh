#!/bin/sh
# Install Causeway under PREFIX, from the checkout in the current folder.
# The images and the systemd unit all run what this builds.
# With --proxy it leaves out what only a learner needs: PyTorch, the embedder and econml.
set -eu
usage='usage: deploy/install.sh PREFIX [--proxy]'
prefix=${1:?$usage}
case ${2:---all} in --all | --proxy) ;; *) echo "$usage" >&2 && exit 2 ;; esac

add() { "$prefix/bin/uv" pip install --no-cache --compile-bytecode --python "$prefix" "$@"; }

[ -x "$prefix/bin/python" ] || python3 -m venv "$prefix"
"$prefix/bin/pip" install --no-cache-dir uv

if [ "${2:-}" = --proxy ]; then
  printf '%s\n' sentence-transformers econml | add --excludes /dev/stdin '.[postgres,otel]'
else
  # PyTorch's default build brings gigabytes of CUDA that the embedder has no use for.
  "$prefix/bin/python" -c 'import torch' 2>/dev/null || add --torch-backend cpu torch
  add '.[postgres,otel]'
  "$prefix/bin/python" - "$prefix/embedder" <<'PYTHON'
import sys
from sentence_transformers import SentenceTransformer
from reward.embeddings import DEFAULT_MODEL

SentenceTransformer(DEFAULT_MODEL).save(sys.argv[1])
PYTHON
fi
chmod -R a+rX "$prefix"
