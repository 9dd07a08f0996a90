"""The tree under test, and the edits that reloads make to it."""

from dataclasses import dataclass

POOL_SIZES = {"once": 3, "again": 2, "counter": 3, "talkers": 2}
RETRIES = {"once": 0, "again": 2}
NAMES = ["base", "itchy", "scratchy", "cartoon", "chain", "head", "tail", "flood", *POOL_SIZES]

TEMPLATE = """
[supervisor]
canary = 1s
backoff = 10ms..100ms

[worker:base]
{family}

[group:cartoon]
strategy = one_for_all
max_restarts = 3
max_seconds = 5

[worker:itchy]
group = cartoon
requires = base
{family}

[worker:scratchy]
group = cartoon
links = head
{talker}

[group:chain]
strategy = rest_for_one

[worker:head]
group = chain
command = dummy lock=head.lock ignore-stop daemon
ready = notify
stop_timeout = 100ms

[worker:tail]
group = chain
{talker}

[worker:watcher]
command = dummy lock=watcher.lock links
ready = notify
links = itchy
trap_exit = true

[worker:flood]
command = chatter ledger 4000 500
log_format = raw
log_overflow = drop

[pool:talkers]
size = {sizes[talkers]}
{talker}

[pool:once]
size = {sizes[once]}
routing = balancing
serve = unix:once.sock
{routee}

[pool:again]
size = {sizes[again]}
routing = smallest_mailbox
retries = {retries[again]}
{routee}

[pool:counter]
size = {sizes[counter]}
command = counter
protocol = library
ready = notify
routing = consistent_hash
window = 32
state = {disk}/counts.db
stop_timeout = 500ms
"""

FAMILY = """command = dummy lock=${COPPICE_NAME}.lock child daemon
ready = notify
stop_timeout = 500ms"""

TALKER = """command = chatter ledger 40 100
log = {disk}/shared.log
log_max_size = {log_size}
log_keep = 500
stop_timeout = 500ms"""

ROUTEE = """command = routee
protocol = lines
env = RAN=ran
window = 4
mailbox = 16
timeout = 1s
stop_timeout = 500ms
dead_letters = {disk}/dead.jsonl"""


@dataclass
class Config:
    disk: object
    seconds: float

    def text(self, chance=None):
        """As it is between rounds or, given a source of chance, with edits."""
        sizes = {name: chance.randint(1, 5) if chance else n for name, n in POOL_SIZES.items()}
        talker = TALKER.format(disk=self.disk, log_size=8192 + int(256 * self.seconds))
        routee = ROUTEE.format(disk=self.disk)
        parts = dict(family=FAMILY, talker=talker, routee=routee)
        text = TEMPLATE.format(disk=self.disk, sizes=sizes, retries=RETRIES, **parts)
        if not chance:
            return text
        for name in chance.sample(NAMES, 2):
            text = text.replace(f":{name}]\n", f":{name}]\nenv = EDIT={chance.randrange(9)}\n")
        extras = f"[worker:guest]\nrequires = tail\n{FAMILY}\n", f"[pool:guest]\n{talker}\n"
        return text + chance.choice(["", "[wroker:broken]\n", *extras])
