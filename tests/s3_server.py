"""An S3 server on loopback, behind a policy: the key `key` may do anything, and `narrow` reaches one prefix."""

import re
import sys

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response, run_simple

BUCKET, PREFIX = "/bucket", "team/run/"
DENIED = "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
store = DomainDispatcherApplication(create_backend_app)


def is_allowed(request, key):
    if key == "narrow" and request.path.rstrip("/") == BUCKET:  # Listing, and deleting many objects at once.
        return request.args.get("prefix", "").startswith(PREFIX) or "delete" in request.args
    return key == "key" or (key == "narrow" and request.path.startswith(f"{BUCKET}/{PREFIX}"))


def app(environ, respond):
    request = Request(environ, shallow=True)
    key = "".join(re.findall(r"Credential=(\w+)/", request.headers.get("Authorization", "")))
    if request.path.startswith("/moto-api") or is_allowed(request, key):
        response = Response.from_app(store, environ)
        # S3 tells that a key is missing only to those who may list the whole bucket.
        if (key, request.method, response.status_code) != ("narrow", "HEAD", 404):
            return response(environ, respond)
    return Response(DENIED, 403)(environ, respond)


if __name__ == "__main__":
    run_simple("127.0.0.1", int(sys.argv[1]), app, threaded=True)
