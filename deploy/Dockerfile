# From the repository's root: docker build -f deploy/Dockerfile -t causeway .
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN deploy/install.sh /opt/causeway

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --home-dir /data --no-create-home causeway \
    && install -d -m 700 -o causeway -g causeway /data
COPY --from=build /opt/causeway /opt/causeway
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
