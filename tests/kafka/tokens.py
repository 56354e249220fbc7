"""What a user writes for `kafka.oauth_cb`. The token is unsigned, which a test broker takes."""

import json
import time
from base64 import urlsafe_b64encode


def token(_config):
    expiry = int(time.time()) + 3600
    parts = [{"alg": "none"}, {"sub": "carousel", "iat": expiry - 3600, "exp": expiry}]
    encoded = (urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)
    return ".".join(encoded) + ".", expiry
