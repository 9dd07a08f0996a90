// The selection's `why` and log. With nothing selected, they are the whole tree's.

/** @typedef {{lines: string[], error_line: string}} Output */
/** @typedef {End & Output & {origin: Output & {name: string}|null}} FullEnd */
/**
 * @typedef {object} Explanation
 * @property {string} name
 * @property {string} state
 * @property {string} note
 * @property {string} next
 * @property {FullEnd[]} ends
 * @property {{name: string}[]} waits_for
 * @property {number} waits_for_omitted
 * @property {number} [total]
 * @property {number} [total_down]
 * @property {Explanation[]} [related]
 */
/** @typedef {{name: string, time_ms: number, stream: string, text: string}} Line */

/** @type {Record<Relation, [string, string]>} How each reads from either end. */
const RELATION_WORDS = {
    requires: ['Requires', 'Required by'],
    after: ['Starts after', 'Starts before'],
    links: ['Linked to', 'Linked to'],
    routees: ['Routes to', 'Reached through'],
};
const LINES_OF_AN_END = 4, ROUTEES_HEARD = 50;

class DetailView {
    constructor() {
        this.log = byId('log');
        /** @type {Explanation|undefined} */
        this.explanation = undefined;
        this.isScrolledBack = false;
    }

    listen() {
        this.log.addEventListener('scroll', () => {
            const {scrollHeight, scrollTop, clientHeight} = this.log;
            this.isScrolledBack = scrollHeight - scrollTop - clientHeight > 8;
        });
    }

    /** The log holds still while someone reads back or selects text in it. */
    get isHeld() {
        const selection = getSelection();
        return this.isScrolledBack ||
            (selection?.isCollapsed === false && this.log.contains(selection.anchorNode));
    }

    reveal() {
        byId('detail').scrollIntoView({block: 'nearest', behavior: 'smooth'});
    }

    clear() {
        this.explanation = undefined;
        this.isScrolledBack = false;
        this.log.replaceChildren();
        byId('why').replaceChildren();
    }

    /** @param {Session} session */
    async read(session) {
        const name = selectedName(), kind = model.units.get(name)?.status.kind;
        if (name && !kind) return;
        // A router has no process, so its routees speak for it.
        const names = kind === 'router' ?
            model.sections.get(name)?.routees.slice(0, ROUTEES_HEARD) ?? [] :
            [name || 'all'];
        const [explanation] = kind === 'router' ? [] : await askIfPresent(session, 'why', names);
        const items = names.length ? await askIfPresent(session, 'logs', names) : [];
        if (name !== selectedName()) return;
        this.explanation = explanation;
        if (this.isHeld) return;
        const lines = items.filter(item => item.kind === 'line' || item.kind === 'unfinished');
        show(
            this.log, ...lines.map(line => drawLine(line, name)),
            !lines.length && html('p', 'empty', 'No recent output.'));
        this.log.scrollTop = this.log.scrollHeight;
    }

    draw() {
        if (!model.summary) return;
        const name = selectedName(), status = model.units.get(name)?.status;
        byId('detail').classList.toggle('chosen', name !== '');
        const facts = status ? [kindOf(status), status.pid && `pid ${status.pid}`] : [];
        show(
            byId('detail-bar'), html('h2', '', plain(name) || 'The whole tree'),
            status && stateLabel(status.state, 'pill'),
            html(
                'span', 'muted',
                name ? facts.filter(Boolean).join(' · ') : 'select a row for more'),
            html('span', 'key', this.isHeld && 'The log is paused while you read it.'));
        if (name && !status) {
            show(byId('why'), html('p', 'empty', 'Nothing in the tree has this name.'));
            return;
        }
        const own = this.explanation, isCurrent = own && (!status || own.state === status.state);
        const outlook = isCurrent ? drawOutlook(own) : [html('p', '', plain(status?.note ?? ''))];
        show(byId('why'), ...outlook, ...drawRelations(name), ...(own ? drawPast(own) : []));
    }
}

/** @type {(line: Line, selected: string) => Element} */
function drawLine({name, time_ms, stream, text}, selected) {
    return html(
        'div', `line ${stream}`, moment(time_ms), name !== selected && linkTo(name),
        html('bdi', '', plain(text)));
}

/** @type {(words: string, names: string[]) => Child} */
function drawNames(words, names) {
    return names.length > 0 &&
        html('p', '', html('span', 'muted', words),
             ...chips(names, name => toneOf(model.units.get(name)?.status.state), words));
}

/** @param {string} name */
function drawRelations(name) {
    /** @type {Map<string, Set<string>>} */
    const lists = new Map();
    for (const relation of RELATIONS) {
        const [from, to] = RELATION_WORDS[relation];
        lists.set(from, new Set(model.sections.get(name)?.[relation]));
        for (const other of model.sections.values()) {
            if (other[relation].includes(name)) obtain(lists, to, () => new Set()).add(other.name);
        }
    }
    return [...lists].map(([words, names]) => drawNames(words, [...names]));
}

/**
 * The daemon puts commands between backticks.
 * @param {string} text
 */
function prose(text) {
    return plain(text).split('`').map((part, i) => i % 2 ? html('code', '', part) : part);
}

/** @param {Explanation} explanation */
function drawOutlook({note, next, total, total_down, waits_for, waits_for_omitted}) {
    const skipped = waits_for_omitted ? `, through ${amount(waits_for_omitted)} others,` : '';
    return [
        total_down ?
            html('p', '', `${amount(total_down)} of ${plural(total ?? 0, 'worker')} down.`) :
            null,
        note && html('p', '', plain(note)),
        html('p', '', ...prose(next)),
        drawNames(`Waits${skipped} for`, waits_for.map(blocker => blocker.name)),
    ];
}

/** @param {string[]} lines */
function drawOutput(lines) {
    return lines.length > 0 &&
        html('div', 'output', lines.slice(-LINES_OF_AN_END).map(plain).join('\n'));
}

/** @param {FullEnd} end */
function drawEnd({how, time_ms, ran_seconds, pid, abnormal, causes, lines, origin, earlier_run}) {
    const ran = pid ? `, after ${duration(ran_seconds * SECOND)} as pid ${pid}` : '';
    // A lone exit has nothing to add to `how`.
    const chain = causes.length === 1 && causes[0].kind === 'exit' ? [] : causes;
    const isBorrowed = origin !== null && origin.lines.length > 0;
    return html(
        'div', `end ${abnormal ? 'bad' : 'calm'}`,
        html(
            'p', '', html('b', '', plain(how)), ' ',
            html(
                'span', 'muted', moment(time_ms, `${duration(model.now() - time_ms)} ago`), ran,
                earlier_run && ', in an earlier run')),
        ...chain.map(
            cause => html('p', '', html('span', 'muted', 'because '), ...drawCause(cause))),
        drawOutput(lines), isBorrowed && html('p', 'muted', `The last lines of ${origin.name}:`),
        isBorrowed && drawOutput(origin.lines));
}

/** @param {Explanation} explanation */
function drawPast({ends, related = []}) {
    return [
        ends.length > 0 && html('h3', '', 'Last ends'),
        ...ends.map(drawEnd),
        related.length > 0 && html('h3', '', 'Worth a look'),
        ...related.flatMap(
            other =>
                [html(
                     'p', '', html('b', '', linkTo(other.name)), ' ',
                     stateLabel(other.state, 'pill'), ' ', ...prose(other.next)),
                 ...other.ends.slice(0, 1).map(drawEnd),
    ]),
    ];
}

const detailView = new DetailView();
