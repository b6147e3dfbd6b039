"""A stand-in for the vendors' login servers, whose refresh tokens work once, and made-up logins for it.

The programs reach it as they would a company's proxy, through `HTTPS_PROXY` and a certificate made here. It forwards
nothing.
"""

import base64
import json
import ssl
import subprocess
import threading
import time
from urllib.parse import parse_qsl

from scripted import Handler, Scripted

HOSTS = ("platform.claude.com", "api.anthropic.com", "auth.openai.com", "chatgpt.com")
LOGINS = {"claude": ".claude/.credentials.json", "codex": ".codex/auth.json"}
LOGINS["opencode"] = ".local/share/opencode/auth.json"
SCOPES = ["user:inference", "user:profile"]


def access_token(serial, expires):
    account = {"chatgpt_account_id": "made-up", "chatgpt_plan_type": "plus"}
    claims = {"serial": serial, "exp": int(expires), "https://api.openai.com/auth": account}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


def log_in(name, home, expires):
    """Write a subscription login whose access token ends at `expires`."""
    access, refresh, ms = access_token(0, expires), "refresh-0", int(expires * 1000)
    claude = {"accessToken": access, "refreshToken": refresh, "expiresAt": ms, "scopes": SCOPES}
    codex = {"id_token": access, "access_token": access, "refresh_token": refresh, "account_id": "made-up"}
    login = {
        "claude": {"claudeAiOauth": claude | {"subscriptionType": "max"}},
        "codex": {"auth_mode": "chatgpt", "tokens": codex, "last_refresh": "2020-01-01T00:00:00Z"},
        "opencode": {"openai": {"type": "oauth", "access": access, "refresh": refresh, "expires": ms}},
    }[name]
    (path := home / LOGINS[name]).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(login))
    path.chmod(0o600)
    return path


class Vendor(Scripted):
    def __init__(self, folder):
        self.certificate, self.tls = certify(folder)
        self.serial, self.refused, self.delay = 0, 0, 0
        self.lock = threading.Lock()
        super().__init__(Tunnel)

    def variables(self):
        trust = dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), str(self.certificate))
        return trust | {"HTTPS_PROXY": self.url, "NO_PROXY": "127.0.0.1"}

    def refresh(self, token):
        with self.lock:
            good = token == f"refresh-{self.serial}"
            self.serial += good
            self.refused += not good
            access, refresh = access_token(self.serial, time.time() + 28800), f"refresh-{self.serial}"
        time.sleep(self.delay)
        if not good:
            return 400, {"error": "invalid_grant", "error_description": "The refresh token was used already."}
        tokens = {"access_token": access, "id_token": access, "refresh_token": refresh}
        return 200, tokens | {"expires_in": 28800, "scope": " ".join(SCOPES)}


class Tunnel(Handler):
    def do_CONNECT(self):
        self.send_response(200 if self.path.partition(":")[0] in HOSTS else 403)
        self.end_headers()
        try:
            with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
                Tunnel(inner, self.client_address, self.server)
        except OSError:
            pass

    def do_GET(self):
        self.send(404, "application/json", "{}")

    def do_POST(self):
        if self.path.endswith("/oauth/token"):
            text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            form = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
            status, reply = self.server.refresh(form["refresh_token"])
            return self.send(status, "application/json", json.dumps(reply))
        claims = self.headers.get("Authorization", "").partition(".")[2].partition(".")[0]
        if claims and json.loads(base64.urlsafe_b64decode(claims + "==="))["exp"] < time.time():
            error = {"type": "error", "error": {"type": "authentication_error", "message": "The token has expired."}}
            return self.send(401, "application/json", json.dumps(error))
        return super().do_POST()


def certify(folder):
    """A certificate authority's file, and a server's side of TLS for `HOSTS` that it signed."""
    folder.mkdir(parents=True, exist_ok=True)
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in HOSTS)
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", names, "-addext", "basicConstraints=CA:FALSE"]
    for name, more in (("ca", []), ("server", signed)):
        files = ["-subj", f"/CN=test {name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*new, *files, *more], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return folder / "ca.pem", context
