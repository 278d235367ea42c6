"""Downloads with huggingface_hub. Each line of input is a request; each line of output is a path, or null."""

import importlib
import json
import os
import sys
import time

import huggingface_hub
from huggingface_hub.utils import close_session, parse_hf_uri

time.sleep = lambda seconds: None

for line in sys.stdin:
    request = json.loads(line)
    os.environ.clear()
    os.environ.update(request["env"], HF_HUB_DISABLE_TELEMETRY="1")
    importlib.reload(huggingface_hub.constants)
    close_session()
    uri = parse_hf_uri(request["address"])
    try:
        path = huggingface_hub.hf_hub_download(uri.id, uri.path_in_repo, repo_type=uri.type, revision=uri.revision)
    except OSError:
        path = None
    print(json.dumps(path), flush=True)
