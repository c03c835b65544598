"""Asks a llama.cpp server for tokens without end, and times them by its own clock.

Takes the server's URL, the number of requests at once, and the seconds between them. Prints one
JSON line a request.
"""

import json
import sys
import threading
import time
from contextlib import suppress
from http.client import HTTPException
from urllib.request import urlopen

REQUEST = {"prompt": "Paris is", "n_predict": 6, "ignore_eos": True, "stream": True}


def ask(url, pause):
    while True:
        with (
            suppress(OSError, HTTPException),
            urlopen(f"{url}/completion", json.dumps(REQUEST).encode(), 300) as answer,
        ):
            events = (json.loads(line[5:]) for line in answer if line.startswith(b"data:"))
            times = [time.time() for event in events if event.get("stop") is False]
            if len(times) > 1:
                each = (times[-1] - times[0]) / (len(times) - 1)
                line = json.dumps({"start": times[0], "end": times[-1], "token_seconds": each})
                print(f"{line}\n", end="", flush=True)
        time.sleep(pause)


if __name__ == "__main__":
    for _ in range(int(sys.argv[2])):
        threading.Thread(target=ask, args=(sys.argv[1], float(sys.argv[3]))).start()
