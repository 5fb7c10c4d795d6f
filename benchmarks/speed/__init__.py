"""What a gateway adds to a request: Causeway beside TensorZero, LiteLLM and a direct call."""
