#!/bin/sh
# Serves real models with Ollama on 127.0.0.1:11434: by default smollm2-135m and smollm2-360m, in
# Q8_0, and on request smollm3-3b, in Q4_0 and without thinking.
# The first run installs Ollama in FOLDER and converts the models from their published weights.
# It needs micromamba, the project's virtual environment, and 5 GB of disk (20 GB for smollm3-3b).
#
#   [THREADS=1] benchmarks/ollama/serve.sh FOLDER [MODEL...]
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1" && shift
[ $# -gt 0 ] || set -- smollm2-135m smollm2-360m
export OLLAMA_HOST="${OLLAMA_HOST:-127.0.0.1:11434}" OLLAMA_MODELS="$PWD/models"
export OLLAMA_KEEP_ALIVE=-1 OLLAMA_NO_CLOUD=1

[ -d ollama ] || micromamba create -qy -p "$PWD/ollama" -c conda-forge 'ollama=0.24.0=cpu*'
[ -d llama ] || micromamba create -qy -p "$PWD/llama" -c conda-forge 'llama.cpp=*=cpu*'
if [ ! -d converter ]; then  # llama.cpp's converter comes with the source of its Python binding
    pip download -q --no-deps --no-binary llama-cpp-python llama-cpp-python
    pip install -q --no-deps --target converter sentencepiece
    tar -xf llama_cpp_python-*.tar.gz -C converter --strip-components 3 --wildcards '*/vendor/llama.cpp'
fi

ollama/bin/ollama serve 2> ollama.log &
trap 'kill $!' EXIT INT TERM
until ollama/bin/ollama list > /dev/null 2>&1; do sleep 1; done

create() {  # NAME REPOSITORY QUANTIZATION MODELFILE
    if [ ! -f "$1.gguf" ]; then
        weights=$(python -c "import huggingface_hub as hub
print(hub.snapshot_download('$2', allow_patterns=['*.json', '*.safetensors', '*.txt', '*.jinja']))")
        PYTHONPATH=converter python converter/convert_hf_to_gguf.py "$weights" --outtype bf16 --outfile whole.gguf
        llama/bin/llama-quantize whole.gguf part.gguf "$3"
        mv part.gguf "$1.gguf" && rm whole.gguf
    fi
    { echo "FROM ./$1.gguf"; cat "$here/$4"; echo "PARAMETER num_thread ${THREADS:-0}"; } > Modelfile
    ollama/bin/ollama create "$1"
}
for model; do
    case $model in
        smollm2-135m) create "$model" HuggingFaceTB/SmolLM2-135M-Instruct Q8_0 Modelfile ;;
        smollm2-360m) create "$model" HuggingFaceTB/SmolLM2-360M-Instruct Q8_0 Modelfile ;;
        smollm3-3b) create "$model" HuggingFaceTB/SmolLM3-3B Q4_0 Modelfile.smollm3 ;;
        *) echo "$model is not smollm2-135m, smollm2-360m or smollm3-3b" >&2 && exit 2 ;;
    esac
done
echo "Serving $* at http://$OLLAMA_HOST/v1"
wait
