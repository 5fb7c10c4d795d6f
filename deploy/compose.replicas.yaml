# Two replicas behind nginx, and a learner, on PostgreSQL.
name: causeway

# No `image` is named, so each service's build gets a tag of its own. They share their layers.
x-causeway: &causeway
  build: {context: .., dockerfile: deploy/Dockerfile, target: proxy}
  init: true
  restart: unless-stopped
  stop_grace_period: 11m  # Streams get ten minutes to finish.
  depends_on:
    postgres: {condition: service_healthy}
  environment:
    CAUSEWAY_STORE: postgresql://causeway@postgres/causeway
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random string}
    CAUSEWAY_UPSTREAM: ${CAUSEWAY_UPSTREAM:?set it to an OpenAI base_url}
    CAUSEWAY_ADMIN_TOKEN: ${CAUSEWAY_ADMIN_TOKEN:?set it to a long random string}
    CAUSEWAY_WRITER:
    CAUSEWAY_JUDGE:
    OPENAI_API_KEY:

services:
  # Named one by one, because each needs a volume of its own for its journal.
  gateway-1:
    <<: *causeway
    command: [serve, --no-learner]
    volumes: ["journal-1:/data"]
  gateway-2:
    <<: *causeway
    command: [serve, --no-learner]
    volumes: ["journal-2:/data"]
  learner:
    <<: *causeway
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [worker]
    healthcheck: {disable: true}
  balancer:
    image: nginx:1.28-alpine
    restart: unless-stopped
    depends_on: [gateway-1, gateway-2]
    ports: ["127.0.0.1:4000:4000"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: causeway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, causeway]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]

volumes:
  journal-1:
  journal-2:
  postgres:
