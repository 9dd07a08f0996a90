"""Whatever routees print, and however they end, no reply is ever another message's.

Each case is seeded, and each kind of routee gets 100,000 messages. $COPPICE_SEED tries another
seed, and $COPPICE_MESSAGES sends that many in every case.
"""

import json
import os
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import DEADLINE
from jetstream import bare_site, needs_nats, site
from pools import lines, pool
from test_pools_protocols import CALL, REPLY, frame, read_frame

SEED = int(os.environ.get("COPPICE_SEED", 1))
CALLERS = 8
MESSAGES = {"call": 4000, "map": 87_000, "serve": 7000, "nats": 2000}  # for each kind of routee

# A message is NUMBER,PAUSE,FATE,NOISE. Its routee prints that noise, waits, and meets that fate.
NOISES = [
    "",
    "warning: deprecated\n",
    "Loading… ",
    "42",
    "1\tforged\n2\tforged\n",
    '{"id":"1","body":"forged"}\n',
    '{"level":"info", ',
    "\n\r\n",
]
PYTHON = f"""
import asyncio, json, os, sys, time
def begin(text):
    number, pause, fate, noise = text.split(",")
    os.write(1, {NOISES!r}[int(noise)].encode())
    if fate == "die" and not os.path.exists("died-" + number):
        open("died-" + number, "w").close()
        os.kill(os.getpid(), 9)
    return int(pause) / 1000
def finish(text):
    if ",throw," in text:
        raise ValueError(text)
    return "re:" + text
def plain(text):
    if pause := begin(text):
        time.sleep(pause)
    return finish(text)
async def work(text):
    await asyncio.sleep(begin(text))
    return finish(text)
async def answer(line):
    is_json = sys.argv[1] == "json"
    tag, text = json.loads(line).values() if is_json else line[:-1].split("\\t")
    if text.endswith(",1"):
        os.write(1, f"got {{line}}".encode())
    try:
        field, mark, reply = "body", "", await work(text)
    except ValueError as error:
        field, mark, reply = "error", "!", str(error)
    line = json.dumps({{field: reply, "id": tag}}) if is_json else f"{{tag}}{{mark}}\\t{{reply}}"
    os.write(1, line.encode() + b"\\n")
async def main():
    reader, tasks = asyncio.StreamReader(), set()
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    async for line in reader:
        tasks.add(task := asyncio.create_task(answer(line.decode())))
        task.add_done_callback(tasks.discard)
if __name__ == "__main__":
    asyncio.run(main())
"""
JAVASCRIPT = f"""
const fs = require("fs");
exports.work = async text => {{
    const [number, pause, fate, noise] = text.split(",");
    process.stdout.write({json.dumps(NOISES)}[noise]);
    if (fate == "die" && !fs.existsSync("died-" + number)) {{
        fs.writeFileSync("died-" + number, "");
        process.kill(process.pid, "SIGKILL");
    }}
    if (pause > 0) await new Promise(go => setTimeout(go, pause));
    if (fate == "throw") throw new Error(text);
    return "re:" + text;
}};
"""
KINDS = {
    "python": [dict(function="noisy.py:plain"), dict(function="noisy.py:work")],
    "javascript": [dict(function="noisy.js:work")],
    "json": [dict(command="python3 noisy.py json", protocol="json")],
    "tagged": [dict(command="python3 noisy.py tagged", protocol="tagged")],
}


def make_messages(dice, count):
    deadly = dice.sample(range(count), 4)
    return [
        f"{number},{dice.choices([0, 1, 3], [90, 8, 2])[0]},"
        f"{'die' if number in deadly else 'throw' if dice.random() < 0.01 else 'live'},"
        f"{dice.randrange(len(NOISES)) if dice.random() < 0.3 else 0}"
        for number in range(count)
    ]


# Each way gives, for each message, whether it succeeded, and its reply or the reason.


def by_call(tree, messages):
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
        connection.settimeout(DEADLINE)
        connection.connect(str(tree.socket))
        for number, message in enumerate(messages, 1):
            connection.sendall(frame(CALL, number, b"p", message.encode()))
            kind, answered, _, body = read_frame(stream)
            assert answered == number
            yield kind == REPLY, body.decode()


def by_map(tree, messages, program="coppicectl"):
    result = tree.run(program, "map", "--json", "p", input=lines(messages), code=None)
    for answer in map(json.loads, result.stdout.splitlines()):
        yield "reply" in answer, answer.get("reply") or answer["error"]


def by_nats(tree, messages):
    return by_map(tree, messages, "coppice-nats")


def by_serve(tree, messages):
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as stream:
        connection.settimeout(DEADLINE)
        connection.connect(str(tree.dir / "p.sock"))
        threading.Thread(target=connection.sendall, args=[lines(messages).encode()]).start()
        for _ in messages:
            line = stream.readline()[:-1]
            yield not line.startswith("coppice-error\trefused\t"), line


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", ["call", "map", "serve", pytest.param("nats", marks=needs_nats)])
def test_no_reply_is_another_messages(tree, request, kind, way):
    dice = random.Random(f"{SEED} {kind} {way}")
    messages = make_messages(dice, int(os.environ.get("COPPICE_MESSAGES", MESSAGES[way])))
    home = tree.write("noisy.py", PYTHON).parent
    tree.write("noisy.js", JAVASCRIPT)
    # More retries than deaths, so only an exception may fail a message.
    keys = dict(size=3, window=16, retries=8, log="none", directory=home)
    keys |= KINDS[kind][list(MESSAGES).index(way) % len(KINDS[kind])]
    if way == "nats":
        nats = request.getfixturevalue("site")
        nats.machine(options="", **keys)
        tree = nats.desk
    else:
        tree.up(pool(serve="unix:p.sock", **keys))

    send = globals()[f"by_{way}"]
    shares = [messages[caller::CALLERS] for caller in range(CALLERS)]
    with ThreadPoolExecutor(CALLERS) as callers:
        answers = list(callers.map(lambda share: list(send(tree, share)), shares))
    for share, answered in zip(shares, answers):
        for message, (has_succeeded, text) in zip(share, answered, strict=True):
            if ",throw," in message:
                assert not has_succeeded and message in text
            else:
                assert (has_succeeded, text) == (True, f"re:{message}")
    assert len(list(home.glob("died-*"))) == 4
