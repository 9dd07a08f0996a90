// The tree as it was last seen.

/**
 * @typedef {object} Summary
 * @property {string} name
 * @property {string} state
 * @property {string} version
 * @property {string} config
 * @property {string|null} changed_file
 * @property {number} orphan_count
 * @property {{name: string, pid: number}[]} orphans
 */
/**
 * @typedef {object} Status
 * @property {'process'|'group'|'pool'|'router'} kind
 * @property {string} name
 * @property {string} state
 * @property {string} note
 * @property {string|null} [group]
 * @property {number} [state_seconds]
 * @property {number} [restarts]
 * @property {number|null} [pid]
 * @property {boolean} [down]
 * @property {boolean} [flapping]
 * @property {boolean} [overdue]
 * @property {number|null} [next_run_ms]
 * @property {string} [strategy]
 * @property {string|null} [routing]
 * @property {number} [size]
 * @property {number} [busy]
 * @property {number} [queued]
 * @property {{replied: number, failed: number, latency: {p99_us: number}}} [messages]
 * @property {string} [port]
 * @property {{active: number, total: number, waiting?: number, failed?: number}} [requests]
 */
/** @typedef {'requires'|'after'|'links'|'routees'} Relation */
/** @typedef {{name: string, one_shot?: boolean} & Record<Relation, string[]>} Section */
/** @typedef {{name: string, cpu_seconds: number, memory_bytes: number}} Usage */
/** @typedef {{name: string, state: string, pid: number|null, note: string}} Change */

/** @type {Relation[]} */
const RELATIONS = ['requires', 'after', 'links', 'routees'];

const BY_NAME = new Intl.Collator('en', {numeric: true});
const AT_EASE = ['running', 'done', 'idle'];

class Unit {
    /** @param {Status} status */
    constructor(status) {
        this.name = status.name;
        this.status = status;
        /** @type {Unit|undefined} */
        this.parent = undefined;
        /** @type {Unit[]} */
        this.members = [];
        /** Its number in the tree's order. */
        this.place = 0;
        /** When it took its state, by the daemon's clock. */
        this.since = 0;
        /** The number of the last event about it. */
        this.changed = 0;
        /** @type {number|undefined} */
        this.cpuSeconds = undefined;
        // These take in all the workers below it.
        this.cpuPercent = 0;
        this.memory = 0;
        this.workers = 0;
        this.running = 0;
        this.down = 0;
        this.flapping = 0;
    }
}

class Model {
    constructor() {
        /** @type {Summary|undefined} */
        this.summary = undefined;
        /** @type {Map<string, Unit>} Parents first. */
        this.units = new Map();
        /** @type {Map<string, Section>} */
        this.sections = new Map();
        this.changes = 0;
        this.usageClock = 0;
        /** How far the daemon's clock is ahead of this one. */
        this.skew = 0;
        /** @type {number|undefined} Time stands still while there is no contact. */
        this.frozenAt = undefined;
    }

    now() {
        return this.frozenAt ?? Date.now() + this.skew;
    }

    /** @param {Session} session */
    async readStatus(session) {
        const known = this.changes, asked = Date.now() + this.skew;
        const [summary, ...statuses] = await session.ask('status');
        const before = this.units;
        this.summary = summary;
        this.units = new Map();
        for (const status of /** @type {Status[]} */ (statuses)) {
            const unit = before.get(status.name) ?? new Unit(status);
            // An event that came meanwhile may be newer than this answer.
            if (unit.changed <= known) {
                unit.status = status;
                unit.since = asked - (status.state_seconds ?? 0) * SECOND;
            }
            unit.status.flapping = status.flapping;
            unit.place = this.units.size;
            unit.members = [];
            unit.parent = this.units.get(status.group ?? '');
            unit.parent?.members.push(unit);
            this.units.set(unit.name, unit);
        }
        this.addUp();
    }

    /** @param {Session} session */
    async readUsage(session) {
        const [sample, ...usages] = await session.ask('usage');
        const elapsed = (sample.clock_ms - this.usageClock) / SECOND;
        this.usageClock = sample.clock_ms;
        for (const usage of /** @type {Usage[]} */ (usages)) {
            const unit = this.units.get(usage.name);
            if (!unit) continue;
            const used = usage.cpu_seconds - (unit.cpuSeconds ?? usage.cpu_seconds);
            unit.cpuPercent = used > 0 && elapsed > 0 ? 100 * used / elapsed : 0;
            unit.cpuSeconds = usage.cpu_seconds;
            unit.memory = usage.memory_bytes;
        }
        this.addUp();
    }

    /** @param {Session} session */
    async readGraph(session) {
        const [, ...sections] = await session.ask('graph');
        this.sections = new Map(sections.map(section => [section.name, section]));
    }

    /** @type {(change: Change, time: number) => void} */
    apply({name, state, pid, note}, time) {
        const unit = this.units.get(name);
        if (!unit) return;
        // Whether a stopped worker counts as down, only the next status can tell.
        const down = state === 'stopped' ? unit.status.down : !AT_EASE.includes(state);
        Object.assign(unit.status, {state, pid, note, down});
        unit.since = time;
        unit.changed = ++this.changes;
    }

    addUp() {
        for (const unit of [...this.units.values()].reverse()) {
            if (unit.status.kind === 'process') {
                if (!unit.status.pid) unit.cpuPercent = unit.memory = 0;
                unit.workers = 1;
                unit.running = Number(unit.status.state === 'running');
                unit.down = Number(unit.status.down);
                unit.flapping = Number(unit.status.flapping);
                continue;
            }
            for (const field of TOTALS) unit[field] = sum(unit.members, member => member[field]);
        }
    }

    /**
     * A routee's pool, even after the routee has left it.
     * @param {string} name
     */
    poolOrSelf(name) {
        const stem = name.replace(/\.\d+$/, '');
        return this.units.get(stem)?.status.kind === 'pool' ? stem : name;
    }

    /**
     * Sorts names as the tree has them. Those that have left it come last.
     * @param {string[]} names
     */
    inOrder(names) {
        /** @type {(name: string) => number} */
        const place = name => this.units.get(name)?.place ?? this.units.size;
        return names.sort((one, other) => place(one) - place(other) || BY_NAME.compare(one, other));
    }

    /** @param {(unit: Unit) => number} measure */
    total(measure) {
        return sum(this.units.values(), unit => unit.status.kind === 'process' ? measure(unit) : 0);
    }
}

/** @type {('cpuPercent'|'memory'|'workers'|'running'|'down'|'flapping')[]} */
const TOTALS = ['cpuPercent', 'memory', 'workers', 'running', 'down', 'flapping'];

/** @type {<T>(items: Iterable<T>, measure: (item: T) => number) => number} */
function sum(items, measure) {
    let total = 0;
    for (const item of items) total += measure(item);
    return total;
}

/** @type {<K, V>(map: Map<K, V>, key: K, make: () => V) => V} */
function obtain(map, key, make) {
    const value = map.get(key) ?? make();
    map.set(key, value);
    return value;
}

const model = new Model();
