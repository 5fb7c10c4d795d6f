"""A gateway in front of a real Ollama, which `serve.sh` starts."""
