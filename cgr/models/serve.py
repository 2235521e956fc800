"""The engine's own process: fetch a model, serve it on loopback, and exit when standard input closes."""

import json
import os
import re
import shutil
import struct
import sys
import threading
from datetime import datetime
from pathlib import Path

from cgr.common.errors import CgrError
from cgr.models.slots import SLOTS
from cgr.models.threads import thread_count
from cgr.models.weights import ADVICE, fetch

WINDOW = 16_384  # tokens, shared by the slots
SHORT_PROMPT = 700  # characters
SMALL_BATCH = 60  # tokens
TODAY = datetime(2026, 1, 1)  # for chat templates that state the date: a prompt must not change overnight


def chat_template(file: Path) -> str:
    """The file's chat template with its clock stopped, or "" if it has none.

    gguf's reader would spend many seconds on the vocabulary, so this looks for the one entry in the file's header.
    """
    name = b"tokenizer.chat_template"
    entry = struct.pack("<Q", len(name)) + name + struct.pack("<I", 8)  # 8 is the type of a string
    with file.open("rb") as stream:
        rest = stream.read(64 << 20).partition(entry)[2]
    length = int.from_bytes(rest[:8], "little")
    template = rest[8 : 8 + length].decode()
    return re.sub(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""", lambda call: repr(TODAY.strftime(call[2])), template)


def suits_small_batches(file: Path, threads: int, prompt_length: int) -> bool:
    """From 64 tokens on, a CPU batch attends to the cells of every slot, which is waste where prompts are short.

    Long prompts, many threads and a GPU are quicker with large batches, and 16-bit weights are more exact with them.
    """
    import xllamacpp

    only_cpu = all(device["name"] == "CPU" for device in xllamacpp.get_device_info())
    return only_cpu and threads <= 4 and prompt_length < SHORT_PROMPT and "F16" not in file.name.upper()


def serve(
    file: Path, key: str, thinking: bool, folder: str, under_dask: bool, prompt_length: int
) -> tuple[object, dict[str, str]]:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(file)
    params.api_keys = [key]
    params.chat_template = chat_template(file)
    template_values = {
        "enable_thinking": thinking,
        "date_string": TODAY.strftime("%d %b %Y"),
        "datetime": TODAY.strftime("%b %d %Y"),
    }
    params.default_template_kwargs = {name: json.dumps(value) for name, value in template_values.items()}
    params.n_parallel = SLOTS
    params.slot_save_path = folder + os.sep
    params.n_ctx = WINDOW
    params.kv_unified = True
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_ENABLED
    params.cache_ram_mib = 0
    params.warmup = False
    params.ui = False
    params.verbosity = 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = thread_count(under_dask)
    if suits_small_batches(file, params.cpuparams.n_threads, prompt_length):
        params.n_ubatch = SMALL_BATCH
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:
        raise CgrError(f"llama.cpp could not load {file.name}. {ADVICE}") from None
    return server, {"url": f"{server.listening_address}/v1", "engine": f"xllamacpp {xllamacpp.__version__}"}


def main() -> None:
    given = json.loads(sys.stdin.readline())
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the libraries print must not be taken for our one message

    def watch() -> None:
        sys.stdin.read()
        shutil.rmtree(given["folder"], ignore_errors=True)
        os._exit(0)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        _server, facts = serve(fetch(sys.argv[1]), **given)
    except Exception as error:
        facts = {"error": str(error) if isinstance(error, CgrError) else f"{type(error).__name__}: {error}"}
    print(json.dumps(facts), file=parent, flush=True)
    watcher.join()


if __name__ == "__main__":
    main()
