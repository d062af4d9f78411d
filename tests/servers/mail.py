"""aiosmtpd, which insists on TLS and a password, and prints each mail as a line of JSON.

usage: mail.py PORT CERTIFICATE KEY starttls|wrapped
"""

import email
import email.policy
import json
import signal
import ssl
import sys
from typing import Any

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


class Printer:
    async def handle_DATA(self, _server: Any, _session: Any, envelope: Any) -> str:
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        shown = {"to": envelope.rcpt_tos, "subject": mail["subject"], "text": mail.get_content()}
        print(json.dumps(shown), flush=True)
        return "250 OK"


def check(_server: Any, _session: Any, _envelope: Any, _mechanism: str, given: Any) -> Any:
    is_right = (given.login, given.password) == (b"box@example.org", b"mail password")
    return AuthResult(success=is_right, handled=False)


port, certificate, key, mode = sys.argv[1:]
context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
context.load_cert_chain(certificate, key)
tls: dict[str, Any] = {"ssl_context": context, "auth_require_tls": False}
if mode == "starttls":
    tls = {"tls_context": context, "require_starttls": True}
Controller(Printer(), "127.0.0.1", int(port), authenticator=check, auth_required=True, **tls).start()
print("{}", flush=True)
signal.pause()
