# From the repository's root:
#   docker build -f deploy/Dockerfile -t causeway .
#   docker build -f deploy/Dockerfile -t causeway-proxy --target proxy .
FROM python:3.11-slim-bookworm AS source
WORKDIR /src
COPY . .

FROM source AS build-proxy
RUN deploy/install.sh /opt/causeway --proxy

FROM source AS build-all
RUN deploy/install.sh /opt/causeway

FROM python:3.11-slim-bookworm AS runtime
RUN useradd --uid 10001 --home-dir /data --no-create-home causeway \
    && install -d -m 700 -o causeway -g causeway /data
ENV PATH=/opt/causeway/bin:$PATH \
    HF_HUB_OFFLINE=1 \
    CAUSEWAY_DATA=/data/causeway \
    CAUSEWAY_HOST=0.0.0.0 \
    CAUSEWAY_LEARNING__EMBEDDER=/opt/causeway/embedder
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 4000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:4000/healthz')"]
ENTRYPOINT ["causeway"]
CMD ["serve"]

# A replica that only serves.
FROM runtime AS proxy
COPY --from=build-proxy /opt/causeway /opt/causeway
ENV CAUSEWAY_SERVER__LEARNER=false

# The default: a single node, or a learner.
FROM runtime AS all
COPY --from=build-all /opt/causeway /opt/causeway
