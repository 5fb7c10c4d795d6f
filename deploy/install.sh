#!/bin/sh
# Install Causeway and its embedder under PREFIX, from the checkout in the current folder.
# The image and the systemd unit both run what this builds.
set -eu
prefix=${1:?usage: deploy/install.sh PREFIX}

[ -x "$prefix/bin/python" ] || python3 -m venv "$prefix"
"$prefix/bin/pip" install --no-cache-dir uv
# PyTorch's default build brings gigabytes of CUDA that the embedder has no use for.
"$prefix/bin/python" -c 'import torch' 2>/dev/null ||
  "$prefix/bin/uv" pip install --no-cache --python "$prefix" --torch-backend cpu torch
"$prefix/bin/uv" pip install --no-cache --python "$prefix" --compile-bytecode '.[postgres,otel]'

"$prefix/bin/python" - "$prefix/embedder" <<'PYTHON'
import sys
from sentence_transformers import SentenceTransformer
from reward.embeddings import DEFAULT_MODEL

SentenceTransformer(DEFAULT_MODEL).save(sys.argv[1])
PYTHON
chmod -R a+rX "$prefix"
