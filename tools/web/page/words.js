// Numbers, times and workers' output as text.

const LINE_LENGTH_MAX = 2000;
const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const THOUSANDS = new Intl.NumberFormat('en');

/** @param {number} number */
function amount(number) {
    return THOUSANDS.format(Math.round(number));
}

/** @type {(number: number, noun: string) => string} */
function plural(number, noun) {
    return `${amount(number)} ${noun}${number === 1 ? '' : 's'}`;
}

/** @param {number} number */
function roughly(number) {
    return number >= 0.05 && number < 9.95 ? number.toFixed(1) : amount(number);
}

/** @param {number} bytes */
function byteSize(bytes) {
    const power = Math.min(Math.floor(Math.log(Math.max(bytes, 1)) / Math.log(1000)), 4);
    return `${roughly(bytes / 1024 ** power)} ${['B', 'KB', 'MB', 'GB', 'TB'][power]}`;
}

/** @param {number} ms */
function duration(ms) {
    if (ms >= DAY) return `${Math.floor(ms / DAY)}d`;
    if (ms >= HOUR) return `${Math.floor(ms / HOUR)}h`;
    if (ms >= MINUTE) return `${Math.floor(ms / MINUTE)}m`;
    return `${Math.max(0, Math.floor(ms / SECOND))}s`;
}

/** @param {number} us */
function latency(us) {
    if (us < 1000) return `${amount(us)} µs`;
    return us < 1e6 ? `${roughly(us / 1000)} ms` : `${roughly(us / 1e6)} s`;
}

/** @param {number} ms */
function clockTime(ms) {
    return new Date(ms).toTimeString().slice(0, 8);
}

/**
 * Leaves out colour codes, and spells out what is invisible or would reorder the line.
 * @param {string} line
 */
function plain(line) {
    const cut = line.length - LINE_LENGTH_MAX;
    /** @type {(character: string) => string} */
    const spell = character => {
        const hex = character.charCodeAt(0).toString(16);
        return hex.length > 2 ? `\\u${hex}` : `\\x${hex.padStart(2, '0')}`;
    };
    return line.slice(0, LINE_LENGTH_MAX)
               .replace(/\x1b\[[0-9;:]*[mK]|\r$/g, '')
               .replace(/[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, spell) +
        (cut > 0 ? `… (${amount(cut)} more)` : '');
}

/** @type {Record<string, string|undefined>} */
const TONES = {
    running: 'good',
    healthy: 'good',
    starting: 'busy',
    stopping: 'busy',
    waiting: 'busy',
    backoff: 'bad',
    failed: 'bad',
    degraded: 'bad',
};

/** @param {string|undefined} state */
function toneOf(state) {
    return TONES[state ?? ''] ?? 'calm';
}

/** @type {(state: string, style?: string) => Element} */
function stateLabel(state, style = '') {
    return html('span', `state ${toneOf(state)} ${style}`, state);
}
