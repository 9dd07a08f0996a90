// Asking the daemon, through coppice-web. docs/protocol.md describes the items.

/** The server writes at least every ten seconds. */
const SILENCE_MAX = 25 * SECOND;
/** A poll rests this many times as long as it took, which bounds its share of the daemon. */
const REST_FACTOR = 9;
const REST_MIN = 200, REST_MAX = 15 * SECOND;

class NoSuchName extends Error {}

/** @param {Response} response */
async function refusalOf(response) {
    const text = (await response.text()).trim();
    if (response.status === 404) return new NoSuchName(text);
    const isOurs = response.headers.get('Content-Type')?.startsWith('text/plain');
    return new Error(isOurs ? text : `HTTP status ${response.status}`);
}

/** @type {(response: Response) => AsyncGenerator<string[]>} */
async function* linesOf(response) {
    const body = /** @type {ReadableStream<Uint8Array>} */ (response.body);
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    for (let partial = '', part; !(part = await reader.read()).done;) {
        const lines = (partial + part.value).split('\n');
        partial = lines.pop() ?? '';
        yield lines.filter(Boolean);
    }
}

/** All the requests of one spell of contact. The first failure ends them all. */
class Session {
    constructor() {
        this.control = new AbortController();
        /** @type {Promise<string>} Why it ended. */
        this.ended = new Promise(resolve => {
            this.signal.addEventListener('abort', () => resolve(this.signal.reason));
        });
    }

    get signal() {
        return this.control.signal;
    }

    /** @param {unknown} why */
    end(why) {
        const isNetwork =
            why instanceof TypeError && /fetch|network|load|stream/i.test(why.message);
        if (isNetwork) why = 'coppice-web cannot be reached';
        this.control.abort(why instanceof Error ? why.message : why);
    }

    /**
     * @template Item
     * @param {string} verb
     * @param {string[]} names
     * @param {(item: Item) => void} take
     */
    async stream(verb, names, take) {
        const query = new URLSearchParams(names.map(name => ['name', name]));
        // Not relative to the address as typed: fetch refuses one that holds a password.
        const url = new URL(`api/${verb}?${query}`, location.origin + location.pathname);
        const giveUp = () => this.end('coppice-web does not answer');
        let timer = setTimeout(giveUp, SILENCE_MAX), result;
        try {
            const response = await fetch(url.href, {signal: this.signal});
            if (!response.ok) throw await refusalOf(response);
            for await (const lines of linesOf(response)) {
                clearTimeout(timer);
                timer = setTimeout(giveUp, SILENCE_MAX);
                for (const item of lines.map(line => JSON.parse(line))) {
                    item.kind === 'result' ? result = item : take(item);
                }
            }
        } finally {
            clearTimeout(timer);
        }
        if (!result || result.error) throw new Error(result?.error ?? 'an answer was cut short');
    }

    /**
     * @param {string} verb
     * @param {string[]} names
     * @returns {Promise<any[]>}
     */
    async ask(verb, names = []) {
        /** @type {unknown[]} */
        const items = [];
        await this.stream(verb, names, item => items.push(item));
        return items;
    }
}

/** Repeats a task for as long as a session lasts. */
class Poll {
    /**
     * @param {number} period Infinity: only at first, and when hurried.
     * @param {(session: Session) => Promise<void>} task
     */
    constructor(period, task) {
        this.period = period;
        this.task = task;
        /** @type {'period'|'rest'|'none'} What the next run waits for. */
        this.patience = 'period';
        this.wake = () => {};
    }

    /** Something has changed. */
    hurry() {
        if (this.patience !== 'period') return;
        this.patience = 'rest';
        this.wake();
    }

    /** Someone is waiting. */
    now() {
        this.patience = 'none';
        this.wake();
    }

    /** @type {(session: Session, began: number) => Promise<void>} */
    async pause(session, began) {
        const ended = performance.now();
        const rested = ended + Math.min(REST_MIN + REST_FACTOR * (ended - began), REST_MAX);
        while (!session.signal.aborted) {
            const due = {none: 0, rest: rested, period: Math.max(rested, began + this.period)};
            const wait = Math.min(due[this.patience] - performance.now(), MINUTE);
            if (wait <= 0) return;
            await new Promise(resolve => {
                this.wake = () => resolve(null);
                setTimeout(this.wake, wait);
            });
        }
    }

    /** @param {Session} session */
    async run(session) {
        while (!session.signal.aborted) {
            const began = performance.now();
            this.patience = 'period';
            await this.task(session).catch(error => session.end(error));
            redraw();
            await this.pause(session, began);
        }
    }
}

/**
 * No items if a name has left the tree.
 * @type {(session: Session, verb: string, names: string[]) => Promise<any[]>}
 */
function askIfPresent(session, verb, names) {
    return session.ask(verb, names).catch(error => {
        if (error instanceof NoSuchName) return [];
        throw error;
    });
}
