"""`causeway demo`: the whole loop, on a real model, through an ordinary OpenAI client."""
