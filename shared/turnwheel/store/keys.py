"""The name of every key and channel. Scripts name them as `key.NAME`."""

import itertools
import re
from dataclasses import dataclass, fields
from functools import cache
from typing import Self

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

#: Raised, with a migration, whenever what is stored changes shape.
FORMAT = 2

NEW_TURNS_QUEUE = "turns"
STEPS_QUEUE = "steps"
TOOLS_QUEUE = "tools"
STEP_TASK = "turnwheel.step"
CALL_TASK = "turnwheel.call"
ERRAND_TASK = "turnwheel.errand"
#: On a cluster, whoever watches task events listens at this inbox in every partition.
MONITORS_INBOX = "monitors"

#: How far below its root a sub-agent may be, and how many one root may have in all.
DEEPEST_CHILD = 4
MOST_CHILDREN = 256

#: How far a partition's slot may be from its ideal one. A closer one takes longer to find.
_SLOT_TOLERANCE = 8
_PARTITION_IN_ID = re.compile(r"turn_[0-9a-f]{22}([0-9a-f]{2})")


@dataclass(frozen=True, eq=False)
class Keys:
    """One partition's keys. An id completes a name that ends in a colon. Text from users only goes last.

    A scope is one life of a session, or a lone turn and its resumptions. It has its first turn's id.
    """

    #: A hash of `format`, `has_archive`, and `upgrading` in a migration. Every release looks for it here.
    format: str
    number: int
    #: On a cluster: how many partitions there are, and the slot that holds all of this one's keys.
    count: int | None
    slot: int | None
    #: What all the others begin with.
    partition: str = ""
    #: Never exists. A script declares it, so that a cluster runs none while the slot is half moved.
    absent: str = "absent"

    # Owned by a turn, and expiring with it.
    turn: str = "turn:"  # hash: state, options, context, input, progress, and a field for each receipt
    events: str = "events:"  # stream: type, data; see events.lua
    draft: str = "draft:"  # the latest deltas, until they join the events
    journal: str = "journal:"  # stream: what the running cell has been told, numbered by round
    request: str = "request:"  # tenant and request id -> turn id, or an archived turn's stub

    # Owned by a session or a scope, and expiring when it is idle.
    session: str = "session:"  # tenant and session name -> scope
    pending: str = "pending:"  # list: unfinished turns, the running one first
    scheduled: str = "scheduled:"  # set: unfinished turns that are not yet due
    members: str = "members:"  # sorted set: turns by time of admission
    idle: str = "idle:"  # when a session last had no unfinished turn
    transcript: str = "transcript:"  # list of JSON entries
    trimmed: str = "trimmed:"  # hash: model -> the first transcript entry that is still sent to it
    media: str = "media:"  # hash: digest -> media type, a newline, bytes
    stored: str = "stored:"  # hash: what cells keep with store()
    unknown: str = "unknown:"  # hash: the calls that must not be repeated; see unknowns.lua
    updates: str = "updates:"  # list: entries about unknown calls, which wait for the next step
    origin: str = "origin:"  # hash: what was imported or forked; see origins.lua
    untold: str = "untold:"  # list: updates that a chore has yet to give to all of the scope's forks

    # Only with an archive; see archive.lua.
    archivable: str = "archivable"  # sorted set: "turn ID" or "scope ID" by how long it has been at rest
    retried: str = "archivable-retried"  # sorted set: those whose copying failed, by their first retry
    resting: str = "resting:"  # hash: what a scope is `about`, and its ended turns that are still here
    archived: str = "archived:"  # a scope's stub
    settled: str = "settled:"  # set: an archived turn's calls that forks need not guard against; expires
    restoring: str = "restoring:"  # the ticket and the parts of a turn that is being put back; expires
    erasures: str = "erasures"  # sorted set: the deletions that have yet to reach the archive
    erased: str = "erased:"  # when each was ordered; expires after it is done

    # A tenant's.
    spend: str = "spend:"  # hash for each day: "account counter model" -> count, and the cost; expires
    activity: str = "activity:"  # hash: period -> what ended in it; the fleet has one too; expires
    quota: str = "quota:"  # hash: micro_usd_per_day, max_running, max_queued

    # The fleet's.
    meta: str = "meta"  # hash: id, policy, recovery state
    turns: str = "turns:"  # sorted set for each status by time of admission, and one of all that have ended
    index: str = "index:"  # more sorted sets for listings, which lib/indexes.lua names
    indexed: str = "indexed"  # hash: ended turn -> JSON of which of those it is in; expires
    timers: str = "timers"  # sorted set: "kind id [detail]" by due time
    chores: str = "chores"  # sorted set: "kind subject" of long work, by when it last had a batch
    chore_notes: str = "chore-notes"  # hash: "kind subject" -> JSON of how far it has come
    blocked: str = "blocked"  # hash: "reason provider" -> how many receipts are put off for it
    suspects: str = "suspects"  # sorted set: "scope tool" by when a call of it lost its worker; expires
    workers: str = "workers"  # sorted set: worker by last heartbeat
    claims: str = "claims:"  # set for each worker: "receipt token"
    roster: str = "roster"  # hash: worker -> JSON description
    offers: str = "offers"  # sorted set: digests of what live workers offer, by last heartbeat
    offer: str = "offer:"  # set: the names that `needs.py` makes. With ":says", a hash of its publications.
    published: str = "published"  # hash: name -> what the last worker to start published; expires
    toolset: str = "toolset:"  # digest -> JSON tool specs, which turns keep through deploys
    queues: str = "queues"  # sorted set: queue by when a worker's code last named it
    detours: str = "detours"  # sorted set: detour by when it last had work that a worker would take
    unclaimed: str = "unclaimed:"  # sorted set for each queue: receipt by time sent
    held: str = "held:"  # sorted set for each queue: receipt in its backlog, by time sent
    bell: str = "bell:"  # list for each queue: one item while it has a backlog
    ring: str = "ring:"  # sorted set for each priority and pool: tenant by when it was last served
    line: str = "line:"  # sorted set for each priority, pool and tenant: "time receipt" by round
    tenancy: str = "tenancy:"  # hash for each of active, queued and running: tenant -> how many turns
    rates: str = "rates"  # hash: model -> JSON requests and tokens per minute
    pace: str = "pace:"  # model -> the time up to which its rate is booked; expires
    bookings: str = "bookings"  # hash: how much of each shared rate this partition has used; see pace.lua
    others_bookings: str = "others-bookings"  # hash: the same for each other partition, as last heard
    keyless: str = "keyless:"  # "provider tenant", if that tenant lately had no key of its own; expires
    outage: str = "outage:"  # hash for each model and key that has failed lately; expires
    tally: str = "tally"  # hash: counts of what happened outside any task, until a worker exports them
    outbox: str = "outbox"  # sorted set: "turn cursor" of webhooks to send, by due time
    undelivered: str = "undelivered"  # sorted set: "turn cursor" of webhooks given up on, by time; expires

    # An errand's, for a few seconds. See send_errand.lua.
    errand: str = "errand:"  # hash: arguments, message, worker, token, pieces
    reply: str = "reply:"  # list: the unread pieces of its reply

    # Celery's: kombu's global prefix, so also the start of each queue's list.
    celery: str = "celery:"

    # Channels.
    presence: str = "presence:"  # a worker subscribes, so that Redis sees it die
    inbox: str = "inbox:"  # a client subscribes, to hear of the turns it follows
    # Celery listens to these under the first partition's name, whichever publishes.
    control: str = "celery:/{db}.turnwheel.pidbox"
    task_events: str = "celery:/{db}.turnwheel.events/task.ended"

    @classmethod
    @cache
    def under(cls, prefix: str, db: int, number: int = 0, count: int | None = None) -> Self:
        """`count` is how many partitions a cluster has, and `None` for a single server."""
        # In braces, a hash tag: Redis Cluster keeps the keys that share one together.
        start, first = f"{prefix}:{{{_hash_tag(number, count or 1)}}}:", f"{prefix}:{{0}}:"
        names = (
            (first if each.name in ("control", "task_events") else start) + str(each.default).format(db=db)
            for each in fields(cls)[4:]
        )
        if count is None:
            return cls(f"{prefix}:meta", number, None, None, *names)
        return cls(f"{start}format", number, count, key_slot(start.encode()), *names)

    @property
    def is_sharded(self) -> bool:
        return self.slot is not None

    # A cluster sends what is published on an ordinary channel to every node, and a shard's only to its own.
    @property
    def publish(self) -> str:
        return "SPUBLISH" if self.is_sharded else "PUBLISH"

    @property
    def subscribe(self) -> str:
        return "SSUBSCRIBE" if self.is_sharded else "SUBSCRIBE"

    @property
    def count_subscribers(self) -> str:
        return "SHARDNUMSUB" if self.is_sharded else "NUMSUB"


def _hash_tag(number: int, count: int) -> str:
    """Their slots are evenly spaced, so primaries with equal ranges get equal shares of the partitions."""
    if number == 0:
        return "0"
    ideal = key_slot(b"0") + number * REDIS_CLUSTER_HASH_SLOTS // count
    tags = (f"{number}.{attempt}" for attempt in itertools.count())
    return next(
        tag for tag in tags if (key_slot(tag.encode()) - ideal) % REDIS_CLUSTER_HASH_SLOTS < _SLOT_TOLERANCE
    )


def partition_in(id: str) -> int:
    """The last two digits of a turn's id, which is how its receipts' and its scope's begin."""
    found = _PARTITION_IN_ID.match(id)
    return int(found[1], 16) if found else 0


def turn_of(receipt_id: str) -> str:
    """A step's id is "<turn>-<n>", and a call's is "<its step or cell>-<n>"."""
    return receipt_id.partition("-")[0]


def step_of(receipt_id: str) -> str:
    """The step that made a call, directly or through a cell. A step's id stays as it is."""
    return "-".join(receipt_id.split("-")[:2])


def is_step(receipt_id: str) -> bool:
    return receipt_id.count("-") == 1
