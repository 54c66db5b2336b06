"""A git host behind HTTP Basic, on git's own http-backend."""

import base64
import email
import subprocess
from urllib.parse import urlsplit


def git_host(folder, password):
    """A site for an Origin, which serves the repositories in a folder."""

    def answer(request):
        scheme, _, login = (request.headers["Authorization"] or "").partition(" ")
        if scheme != "Basic" or base64.b64decode(login).decode().partition(":")[2] != password:
            return 401, {"WWW-Authenticate": 'Basic realm="git"'}, b""
        url = urlsplit(request.target)
        env = {
            "PATH": "/usr/bin:/bin",
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": request.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": request.headers["Content-Encoding"] or "",
            "GIT_PROTOCOL": request.headers["Git-Protocol"] or "",
        }
        output = subprocess.run(["git", "http-backend"], input=request.body, env=env, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(email.message_from_bytes(head))
        return int(headers.pop("Status", "200").split()[0]), headers, body

    return answer
