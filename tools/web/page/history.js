// Incidents, pieced together from the ends that share one. Each end brings its chain of causes, and
// the chains of an incident join into a tree.

/** @typedef {{kind: string, subject: string, text: string, time_ms: number}} Cause */
/**
 * @typedef {object} End
 * @property {string} name
 * @property {number} run
 * @property {boolean} [earlier_run]
 * @property {number} launch
 * @property {number} time_ms
 * @property {number} incident
 * @property {boolean} abnormal
 * @property {boolean} setback
 * @property {string} how
 * @property {number|null} pid
 * @property {number} ran_seconds
 * @property {Cause[]} causes
 */
/**
 * @typedef {object} Step
 * @property {Cause} cause
 * @property {Step|undefined} parent
 * @property {boolean} isPlaced Whether `parent` is its own cause, and not an earlier one.
 * @property {Set<Step>} effects
 * @property {Set<string>} ended Those that it stopped.
 */

const INCIDENTS_MAX = 1000, ALIKE_MAX = 100, STEPS_MAX = 50000;
/** Kinds of cause that Coppice repeats by itself, with other figures or routees each time. */
const CHORES = ['scale', 'memory', 'idle', 'cut_off'];

class Incident {
    /**
     * @param {string} key
     * @param {number} run Each run of Coppice gives out the same numbers.
     * @param {Cause} first
     */
    constructor(key, run, first) {
        this.key = key;
        this.run = run;
        this.time = first.time_ms;
        /** @type {Map<string, Step>} */
        this.steps = new Map();
        this.root = this.step(first);
        /** @type {Set<string>} */
        this.ended = new Set();
        this.isFault = first.kind === 'failure' || first.kind === 'memory';
        /** The run whose end began it, or 0. */
        this.launch = 0;
        /** @type {string|null|undefined} That run's last line, once asked for; null if gone. */
        this.lastLine = undefined;
        this.isOfEarlierRun = false;
        this.isChore = CHORES.includes(first.kind);
        this.knownShape = '';
    }

    /** @type {(cause: Cause) => Step} */
    step(cause) {
        return obtain(
            this.steps, `${cause.subject} ${cause.text}`,
            () => (
                {cause, parent: undefined, isPlaced: false, effects: new Set(), ended: new Set()}));
    }

    /** @param {End} end */
    add(end) {
        let last = this.root, followsGap = false;
        for (const cause of end.causes.slice(0, -1).reverse()) {
            if (cause.kind === 'omitted') {
                followsGap = true;
                continue;
            }
            const step = this.step(cause);
            if (step !== this.root && (!step.parent || !(step.isPlaced || followsGap))) {
                step.parent?.effects.delete(step);
                last.effects.add(step);
                Object.assign(step, {parent: last, isPlaced: !followsGap});
            }
            last = step;
            followsGap = false;
        }
        last.ended.add(end.name);
        this.ended.add(end.name);
        this.knownShape = '';
        this.isOfEarlierRun ||= end.earlier_run ?? false;
        if (last === this.root && end.name === last.cause.subject) this.launch = end.launch;
        this.isFault ||=
            end.setback || this.root.cause.kind === 'exit' && (end.abnormal || last !== this.root);
    }

    /** A one-shot has finished, as it should. */
    get isRoutine() {
        const {kind, subject} = this.root.cause;
        return kind === 'exit' && !this.isFault && model.sections.get(subject)?.one_shot;
    }

    /** The same for incidents that began in much the same way, at one worker or in one pool. */
    get kin() {
        const {kind, subject, text} = this.root.cause;
        const words = text.replace(subject, '');
        const gist = {exit: words, operator: words, failure: words.replace(/[\d.]+/g, '')}[kind];
        return `${kind} ${model.poolOrSelf(subject)} ${gist ?? ''}`;
    }

    /** The same for incidents in which the same steps stopped the same workers. */
    get shape() {
        return this.knownShape ||= digest(
                   [this.isFault, ...[...this.steps.keys(), ...this.ended].sort()].join('\n'));
    }

    get size() {
        return this.steps.size + this.ended.size;
    }
}

class IncidentLog {
    constructor() {
        /** @type {Map<string, Incident>} */
        this.byKey = new Map();
    }

    /**
     * The same end may come twice, as an event and as history.
     * @param {End} end
     */
    add(end) {
        const first = end.causes[end.causes.length - 1];
        if (!first) return;
        const key = `${end.run} ${end.incident} ${first.text}`;
        obtain(this.byKey, key, () => new Incident(key, end.run, first)).add(end);
    }

    /**
     * Newest first. Forgets what is past the limits, so that one crash loop displaces no others.
     */
    prune() {
        const all = [...this.byKey.values()].reverse().sort((one, other) => other.time - one.time);
        /** @type {Map<string, {count: number}>} */
        const alike = new Map();
        let count = 0, size = 0;
        return all.filter(incident => {
            const seen = obtain(alike, incident.kin, () => ({count: 0}));
            const isKept = !incident.isRoutine && ++seen.count <= ALIKE_MAX &&
                ++count <= INCIDENTS_MAX && size < STEPS_MAX;
            if (isKept) size += incident.size;
            if (!isKept) this.byKey.delete(incident.key);
            return isKept;
        });
    }
}

const incidentLog = new IncidentLog();
