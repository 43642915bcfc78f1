"""`review serve`."""

import sys

from evdata.core import progress
from evdata.core.errors import FormatError
from evdata.review import server
from evdata.review.connection import connect, use_own_server
from evdata.review.stages import ReviewServe
from evdata.store.change import Outcome
from evdata.store.dataset import open as open_dataset


def serve(options: ReviewServe) -> Outcome:
    if options.url and {"host", "port"} & options.model_fields_set:
        raise FormatError("--host and --port are for evdata's own server; leave them or --url out")
    if options.stop:
        if options.url:
            raise FormatError("--stop is for evdata's own server; leave out --url")
        was_running = server.stop()
        summary = "stopped Label Studio" if was_running else "Label Studio was not running"
        return Outcome(summary, unchanged=not was_running)
    dataset = open_dataset(options.dataset) if options.dataset else None
    if options.url or options.token:
        with connect(dataset, options.url, options.token) as studio:
            return Outcome(f"connected to {studio.url} as {studio.user}", {"url": studio.url})
    own, is_new = server.start(options.host, options.port)
    if dataset is not None:
        use_own_server(dataset)
    if sys.__stderr__ and sys.__stderr__.isatty():  # a person's screen, and no log
        progress.say(f"password of {server.OWNER}: {server.account().password}")
    lines = [
        f"Label Studio is at {own.link}",
        f"sign in as {server.OWNER}, with the password in {server.account_path()}",
        "it runs until `evdata review serve --stop`",
    ]
    facts = {"url": own.link, "user": server.OWNER, "credentials": str(server.account_path())}
    return Outcome("\n".join(lines), facts, unchanged=not is_new)
