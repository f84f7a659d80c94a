"""A small OpenID Connect provider on loopback. It checks the client and PKCE, and signs tokens."""

import base64
import hashlib
import json
import secrets
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

CLIENT_ID, CLIENT_SECRET = "seatrial", "the-clients-secret"


class IdentityProvider(ThreadingHTTPServer):
    """Whoever comes is signed in, and is who `claims` says. `userinfo` is told only if asked."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = self.signing_key = RSAKey.generate_key(auto_kid=True)
        self.claims, self.userinfo, self.codes = {}, {}, {}

    def __enter__(self):
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def authorize(self, address):
        """Where it sends the browser back to."""
        asked, code = dict(parse_qsl(urlsplit(address).query)), secrets.token_hex()
        self.codes[code] = asked
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def token(self, form, authorization):
        asked = self.codes.pop(form.get("code"), {})
        proof = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        client = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        if (
            authorization != f"Basic {client}"
            or base64.urlsafe_b64encode(proof).decode().rstrip("=") != asked.get("code_challenge")
            or form.get("redirect_uri") != asked["redirect_uri"]
        ):
            return 400, {"error": "invalid_grant"}
        now = int(time.time())
        usual = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "exp": now + 300}
        claims = usual | {"nonce": asked["nonce"]} | self.claims
        signed = jwt.encode({"alg": "RS256", "kid": self.key.kid}, claims, self.signing_key)
        return 200, {"access_token": "a", "token_type": "Bearer", "id_token": signed}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server
        if self.path.startswith("/authorize?"):
            return self.answer(302, {}, Location=provider.authorize(self.path))
        documents = {
            "/.well-known/openid-configuration": {
                "issuer": provider.url,
                "authorization_endpoint": f"{provider.url}/authorize",
                "token_endpoint": f"{provider.url}/token",
                "userinfo_endpoint": f"{provider.url}/userinfo",
                "jwks_uri": f"{provider.url}/keys",
            },
            "/keys": KeySet([provider.key]).as_dict(private=False),
            "/userinfo": {"sub": provider.claims.get("sub")} | provider.userinfo,
        }
        return self.answer(200 if self.path in documents else 404, documents.get(self.path))

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.answer(*self.server.token(form, self.headers["Authorization"]))

    def answer(self, status, document, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass
