"""nginx on loopback, with the configuration that we ship and a certificate of its own."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.harness.gateway import eventually, free_port

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
SHIPPED = Path(__file__).parents[2] / "deploy" / "nginx.conf"
CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
    "-subj /CN=localhost -keyout key.pem -out cert.pem"
)


@contextmanager
def tls_proxy(folder, url):
    """Yields the https address at which `url` is served."""
    port = free_port()
    subprocess.run(CERTIFY.split(), cwd=folder, check=True, capture_output=True)
    site = re.sub(
        r"( *server gateway.*\n)+", f"server {url.partition('//')[2]};", SHIPPED.read_text()
    )
    site = re.sub(r" *resolver .*\n", "", site)  # Docker's, and only a newer nginx takes it.
    site = site.replace("listen 4000;", f"listen 127.0.0.1:{port} ssl;")
    with _nginx(folder, port, f"ssl_certificate cert.pem; ssl_certificate_key key.pem; {site}"):
        yield f"https://127.0.0.1:{port}"


@contextmanager
def plain_proxy(folder, url):
    """As a tutorial would set it up: the `Host` is the gateway's own, and no header is added."""
    port = free_port()
    site = f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {url}; }} }}"
    with _nginx(folder, port, site):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def _nginx(folder, port, site):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {scratch} {site} }}"""
    )
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            eventually(lambda: nginx.poll() is not None or _listens(port))
            assert nginx.poll() is None
            yield
        finally:
            nginx.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
