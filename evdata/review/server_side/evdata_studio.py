# mypy: ignore-errors
"""Django settings for Label Studio. This runs in the server's environment, which has no evdata."""

# The edition's settings look up the base ones in this module while it is still loading.
from core.settings.base import *  # noqa: F403
from django.http import HttpResponseNotFound
from label_studio.core.settings.label_studio import *  # noqa: F403
from label_studio.core.settings.label_studio import DATABASES, MIDDLEWARE

# Whatever its analytics setting says, its pages load scripts from Google and Sentry.
CSP_REPORT_ONLY = False
CSP_DEFAULT_SRC = ("'self'", "'unsafe-inline'", "'unsafe-eval'", "blob:", "data:")
CSP_STYLE_SRC = CSP_SCRIPT_SRC = CSP_IMG_SRC = CSP_CONNECT_SRC = CSP_DEFAULT_SRC
CSP_INCLUDE_NONCE_IN = []

# With SQLite's defaults, one of two people who submit at once gets "database is locked".
DATABASES["default"]["OPTIONS"] = {
    "timeout": 60,
    "transaction_mode": "IMMEDIATE",
    "init_command": "PRAGMA journal_mode=WAL",
}

MIDDLEWARE.insert(0, f"{__name__}.without_tips")


def without_tips(respond):
    """That route makes the server fetch its tips from GitHub."""
    return lambda request: (
        HttpResponseNotFound() if request.path.startswith("/heidi-tips") else respond(request)
    )
