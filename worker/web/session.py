"""The token, and the cookie that a browser gets for it. Replicas share no state to check either."""

import hmac
import time
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template
from urllib.parse import parse_qs

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

COOKIE = "absa_session"
SESSION_S = 7 * 86_400
CHALLENGE = {"WWW-Authenticate": "Bearer"}

# The form carries its own style, since every other file is behind the token.
FORM = Template(files(__package__).joinpath("sign-in.html").read_text("utf-8"))
STYLE_HASH = b64encode(sha256(FORM.template.split("<style>")[1].split("</style>")[0].encode()).digest())
FORM_POLICY = (
    f"default-src 'none'; style-src 'sha256-{STYLE_HASH.decode()}'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class Sessions:
    def __init__(self, token: str) -> None:
        self._token = token.encode()

    def admits(self, request: Request) -> bool:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return hmac.compare_digest(offered.strip().encode("latin-1"), self._token)
        cookie = request.cookies.get(COOKIE, "")
        expiry = cookie.partition(".")[0]
        return hmac.compare_digest(cookie.encode(), self._seal(expiry).encode()) and int(expiry) > time.time()

    async def sign_in(self, request: Request) -> Response:
        offered = parse_qs((await request.body()).decode("latin-1")).get("token", [""])[0]
        if not hmac.compare_digest(offered.strip().encode(), self._token):
            return sign_in_form("That is not the token.")
        response = RedirectResponse("./", 303)  # the browser keeps the part after #, so a link still leads on
        response.set_cookie(
            COOKIE,
            self._seal(str(int(time.time()) + SESSION_S)),
            max_age=SESSION_S,
            httponly=True,
            samesite="lax",
            secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto")),
        )
        return response

    def _seal(self, expiry: str) -> str:
        return f"{expiry}.{hmac.new(self._token, f'session until {expiry}'.encode(), sha256).hexdigest()}"


def sign_in_form(message: str = "") -> Response:
    return HTMLResponse(
        FORM.substitute(message=message), 401, {"Content-Security-Policy": FORM_POLICY, **CHALLENGE}
    )


def sign_out() -> Response:
    response = RedirectResponse("./", 303)
    response.delete_cookie(COOKIE)
    return response
