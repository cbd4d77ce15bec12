"""The process that starts a private Ray and holds it, so that the driver is free to work meanwhile.

It is run as a file, with `ray.init`'s options as JSON. It answers with one line, and ends Ray when its input closes.
"""

import json
import os
import signal
import sys
from contextlib import suppress

import psutil


def main() -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the driver's to act on
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        print(json.dumps(_start(json.loads(sys.argv[1]))), file=answers, flush=True)
        sys.stdin.read()
    finally:  # the driver has died, or it would have ended all of us
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        os._exit(0)


def _start(options: dict[str, object]) -> dict[str, str]:
    try:
        import ray

        ray.init("local", log_to_driver=False, **options)
        return {"address": ray.get_runtime_context().gcs_address}
    except Exception as error:  # Ray raises a bare one when a busy machine is slow to start it
        return {"problem": str(error) or type(error).__name__}


if __name__ == "__main__":
    main()
