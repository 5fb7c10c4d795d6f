# One node, on DuckDB.
name: causeway

services:
  gateway:
    build: {context: .., dockerfile: deploy/Dockerfile}
    image: causeway
    init: true
    restart: unless-stopped
    stop_grace_period: 11m  # Streams get ten minutes to finish.
    ports: ["127.0.0.1:4000:4000"]
    volumes: ["data:/data"]
    environment:
      CAUSEWAY_UPSTREAM: ${CAUSEWAY_UPSTREAM:?set it to an OpenAI base_url}
      CAUSEWAY_ADMIN_TOKEN: ${CAUSEWAY_ADMIN_TOKEN:?set it to a long random string}
      CAUSEWAY_WRITER:
      CAUSEWAY_JUDGE:
      OPENAI_API_KEY:

volumes:
  data:
