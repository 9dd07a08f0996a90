// The lines beside the tree. All that relate to one row in one way share a wire, which runs down a
// lane of its own and has a tap at each of their rows.

const ROW_HEIGHT = 28;
const LANES_MAX = 7, LANE_WIDTH = 8, WIRES_MARGIN = 10, TAP_LENGTH = 13, CORNER = 4;

/**
 * @typedef {object} Wire
 * @property {Relation} relation
 * @property {number} hub The row that the others relate to.
 * @property {Set<number>} rows With the hub.
 * @property {number} top
 * @property {number} bottom
 * @property {number} lane From 0, next to the names; LANES_MAX if there was no room.
 */

/**
 * @param {(name: string) => number|undefined} rowOf
 * @returns {Wire[]}
 */
function gatherWires(rowOf) {
    /** @type {Map<string, Wire>} */
    const wires = new Map();
    /** @type {(relation: Relation, hub: number, row: number) => void} */
    const join = (relation, hub, row) => {
        const wire = obtain(
            wires, `${relation} ${hub}`,
            () => ({relation, hub, rows: new Set([hub]), top: hub, bottom: hub, lane: 0}));
        wire.rows.add(row);
        wire.top = Math.min(wire.top, row);
        wire.bottom = Math.max(wire.bottom, row);
    };
    /** @type {(name: string) => number} */
    const linkCount = name => model.sections.get(name)?.links.length ?? 0;
    for (const section of model.sections.values()) {
        for (const relation of RELATIONS) {
            for (const name of section[relation]) {
                const own = rowOf(section.name), other = rowOf(name);
                if (own === undefined || other === undefined || own === other) continue;
                // Both ends of a link list it, and must agree on which is the hub.
                const isHub = relation === 'links' ?
                    (linkCount(section.name) - linkCount(name) || other - own) > 0 :
                    relation === 'routees';
                isHub ? join(relation, own, other) : join(relation, other, own);
            }
        }
    }
    return [...wires.values()];
}

/**
 * Short wires take the inner lanes, which keeps crossings few. Returns how many lanes are in use.
 * @type {(wires: Wire[], rowCount: number) => number}
 */
function assignLanes(wires, rowCount) {
    const taken = new Uint8Array(rowCount); // a bit for each lane, below each row
    const full = (1 << LANES_MAX) - 1;
    let lanes = 0;
    wires.sort((one, other) => (one.bottom - one.top) - (other.bottom - other.top));
    for (const wire of wires) {
        let busy = 0;
        for (let row = wire.top; row < wire.bottom && busy !== full; row++) busy |= taken[row];
        while (busy & (1 << wire.lane)) wire.lane++;
        for (let row = wire.top; row < wire.bottom && busy !== full; row++) {
            taken[row] |= 1 << wire.lane;
        }
        lanes = Math.max(lanes, wire.lane + 1);
    }
    return lanes;
}

/** @param {number} lanes */
function gutterWidth(lanes) {
    return lanes ? WIRES_MARGIN + (lanes - 1) * LANE_WIDTH + TAP_LENGTH : WIRES_MARGIN;
}

/**
 * Spreads a row's taps over its height, in the order in which they do not cross.
 * @type {(wires: Wire[], row: number) => Map<Wire, number>}
 */
function tapOffsets(wires, row) {
    /** @type {(wire: Wire) => number} */
    const rank = ({top, bottom, lane}) => row === bottom ? lane - 2 * LANES_MAX :
        row === top                                      ? 2 * LANES_MAX - lane :
                                                           0;
    const taps = wires.filter(wire => wire.rows.has(row)).sort((a, b) => rank(a) - rank(b));
    const gap = Math.min(7, (ROW_HEIGHT - 8) / Math.max(taps.length - 1, 1));
    return new Map(taps.map((wire, i) => [wire, (i - (taps.length - 1) / 2) * gap]));
}

/** @type {(relation: Relation, x: number, y: number) => string} */
function tipAt(relation, x, y) {
    if (relation === 'links') return `M${x} ${y}a2.2 2.2 0 1 0 -4.4 0a2.2 2.2 0 1 0 4.4 0`;
    return `M${x} ${y}l-4.5 -2.4v4.8z`;
}

/** @type {(style: string, line: string, tips: string) => Element} */
function wireShape(style, line, tips) {
    return svg('g', `wire ${style}`, svg('path', {d: line}), svg('path', {d: tips, class: 'tip'}));
}

/**
 * Draws rows `first` to `first + count`. Wires that found no lane show only for the selection.
 * @type {(wires: Wire[], width: number, first: number, count: number, chosen: number) => Element}
 */
function drawWires(wires, width, first, count, chosen) {
    const height = count * ROW_HEIGHT;
    const near = wires.filter(wire => wire.top < first + count && wire.bottom >= first);
    const shown = near.filter(wire => wire.lane < LANES_MAX)
                      .concat(near.filter(wire => wire.lane === LANES_MAX && wire.rows.has(chosen))
                                  .slice(0, count));
    const offsets = Array.from({length: count}, (_, i) => tapOffsets(shown, first + i));
    const hasFocus = shown.some(wire => wire.rows.has(chosen));

    return svg('svg', {class: 'wires', width, height, 'aria-hidden': true}, ...shown.map(wire => {
        const x = width - TAP_LENGTH - wire.lane * LANE_WIDTH, right = width - 1;
        let from = 0, to = height, line = '', tips = '';
        offsets.forEach((taps, i) => {
            const offset = taps.get(wire), row = first + i;
            if (offset === undefined) return;
            const y = (i + 0.5) * ROW_HEIGHT + offset;
            // A tap bends toward its hub.
            const isDownward = row === wire.top || (row < wire.hub && row !== wire.bottom);
            const joint = y + (isDownward ? CORNER : -CORNER);
            line += `M${right} ${y}H${x + CORNER}Q${x} ${y} ${x} ${joint}`;
            if (row === wire.top) from = joint;
            if (row === wire.bottom) to = joint;
            if (wire.relation === 'links' || (row === wire.hub) !== (wire.relation === 'routees')) {
                tips += tipAt(wire.relation, right, y);
            }
        });
        const isDim = hasFocus && !wire.rows.has(chosen);
        return wireShape(wire.relation + (isDim ? ' dim' : ''), `${line}M${x} ${from}V${to}`, tips);
    }));
}

/** @param {Wire[]} wires */
function drawLegend(wires) {
    const names = {requires: 'requires', after: 'after', links: 'link', routees: 'routes to'};
    const entries =
        RELATIONS.filter(kind => wires.some(wire => wire.relation === kind)).map(kind => {
            const tips = tipAt(kind, 20, 4) + (kind === 'links' ? tipAt(kind, 4.4, 4) : '');
            const sample = svg('svg', {width: 20, height: 8}, wireShape(kind, 'M1 4H19', tips));
            return html('span', '', sample, names[kind]);
        });
    const isCrowded = wires.some(wire => wire.lane === LANES_MAX);
    return [...entries, isCrowded && html('span', '', 'select a row for more')];
}
