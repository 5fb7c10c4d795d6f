"""The wire formats: reading a request, editing its system prompt, and reading the reply."""
