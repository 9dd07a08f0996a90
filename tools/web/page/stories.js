// Which incidents share an entry in the list.

/** Incidents of one kin that differ get this many entries, and one more for all the rest. */
const VARIANTS_SHOWN = 5;
/** What differs between two runs that said the same: dates, times, pids and addresses. */
const STAMPS =
    /\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d([.,]\d+)?|\b1\d{9,}(\.\d+)?|\[\d+\]|\b0x[0-9a-f]{9,}/g;

/** @typedef {{key: string, incidents: Incident[], isMixed: boolean}} Story Newest first. */

/**
 * Newest first.
 * @param {Incident[]} incidents
 */
function gatherStories(incidents) {
    /** @type {Map<string, Story>} */
    const stories = new Map();
    /** @type {Map<string, Set<string>>} */
    const variants = new Map();
    // A line that is yet to be read counts as the newest known, so that a crash loop does not jump.
    /** @type {Map<string, string>} */
    const lines = new Map();
    for (const {shape, lastLine} of incidents) {
        if (typeof lastLine === 'string') obtain(lines, shape, () => lastLine);
    }
    for (const incident of incidents) {
        const {kin, shape, isChore} = incident;
        const {lastLine = lines.get(shape)} = incident;
        const line = (lastLine ?? '').replace(STAMPS, '');
        const likeness = isChore ? kin : `${shape}\n${line}`;
        const known = obtain(variants, kin, () => new Set());
        if (known.size < VARIANTS_SHOWN) known.add(likeness);
        const isMixed = !known.has(likeness), key = isMixed ? kin : likeness;
        obtain(stories, key, () => /** @type {Story} */ ({key, incidents: [], isMixed}))
            .incidents.push(incident);
    }
    return [...stories.values()];
}

/**
 * What began a story. Steps by which a pool shrank are told as one.
 * @type {(story: Story) => Cause}
 */
function headlineOf({incidents}) {
    const {cause} = incidents[0].root;
    if (cause.kind !== 'scale') return cause;
    const steps = incidents.map(({root}) => root.cause.text.split(' ').slice(-3).map(Number));
    const isOneWay = steps.every(([, , to], i) => i === 0 || to >= steps[i - 1][0]);
    const from = `from ${steps[steps.length - 1][0]} `;
    return isOneWay ? {...cause, text: cause.text.replace(/from \d+ /, from)} : cause;
}
