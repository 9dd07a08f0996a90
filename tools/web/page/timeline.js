// Incidents as marks, on a lane for each worker or pool.

const LANES_SHOWN = 8, LANE_HEIGHT = 18, MARK_WIDTH = 11;
/** Each has four quarters that can be named exactly. */
const SPANS =
    [MINUTE, 4 * MINUTE, 20 * MINUTE, HOUR, 4 * HOUR, 12 * HOUR, DAY, 4 * DAY, 28 * DAY, 360 * DAY];
/** In the order of painting, so that nothing covers a crash. */
const ROLES = ['planned', 'victim', 'cause'];

/** @typedef {{incident: Incident, roles: Map<string, string>, x: number}} Marks x is in percent. */

/** @type {(incident: Incident, name: string) => string} */
function roleIn({isFault, root}, name) {
    return !isFault ? 'planned' : name === root.cause.subject ? 'cause' : 'victim';
}

/**
 * Each lane that an incident touches, and how; first where it began.
 * @param {Incident} incident
 */
function rolesOf(incident) {
    const {root: {cause: {subject}}, ended} = incident;
    /** @type {Map<string, string>} */
    const roles = new Map();
    for (const name of incident.isFault ? [subject, ...ended] : ended) {
        if (name) obtain(roles, model.poolOrSelf(name), () => roleIn(incident, name));
    }
    return roles;
}

/**
 * Lanes go to where the newest faults began, then to what else was reached, in the tree's order.
 * @param {Marks[]} all
 */
function chooseLanes(all) {
    const reached = [...all]
                        .sort((one, other) => +other.incident.isFault - +one.incident.isFault)
                        .map(({roles}) => [...roles.keys()].slice(0, LANES_SHOWN));
    const origins = [...new Set(reached.flatMap(lanes => lanes.slice(0, 1)))];
    const wanted = new Set([...origins.slice(0, LANES_SHOWN - 2), ...reached.flat()]);
    return model.inOrder([...wanted].slice(0, LANES_SHOWN));
}

/** @type {(lane: number) => number} */
const laneMiddle = lane => (lane + 0.5) * LANE_HEIGHT;
/** @type {(x: number) => string} */
const percent = x => `${x.toFixed(2)}%`;

/**
 * A line through the lanes that one incident touched. Those that would coincide are drawn once.
 * @type {(all: Marks[], lanes: string[]) => Element[]}
 */
function drawSpreads(all, lanes) {
    /** @type {Map<string, Element>} */
    const lines = new Map();
    for (const {incident, roles, x} of all) {
        const touched = lanes.flatMap((name, lane) => roles.has(name) ? [laneMiddle(lane)] : []);
        if (touched.length < 2) continue;
        const y1 = touched[0], y2 = touched[touched.length - 1];
        const style = `spread ${incident.isFault ? 'victim' : 'planned'}`;
        obtain(
            lines, `${Math.round(2 * x)} ${y1} ${y2} ${style}`,
            () => svg('line', {class: style, x1: percent(x), x2: percent(x), y1, y2}));
    }
    return [...lines.values()];
}

/**
 * One lane's marks of one role. Those within `reach` of each other join into a band.
 * @type {(all: Marks[], role: string, y: number, reach: number) => Element[]}
 */
function drawMarks(all, role, y, reach) {
    /** @type {Marks[][]} */
    const runs = [];
    all.forEach((marks, i) => {
        if (i === 0 || all[i - 1].x - marks.x > reach) runs.push([]);
        runs[runs.length - 1].push(marks);
    });
    return runs.map(run => {
        const {x, incident: {time, root}} = run[0], first = run[run.length - 1];
        if (run.length === 1) {
            return svg(
                'circle', {class: role, cx: percent(x), cy: y, r: role === 'cause' ? 5.5 : 4.25},
                svg('title', '', `${clockTime(time)} ${plain(root.cause.text)}`));
        }
        const x1 = percent(Math.min(first.x, x - reach / 2));
        const period = `${clockTime(first.incident.time)} to ${clockTime(time)}`;
        return svg(
            'line', {class: `band ${role}`, x1, x2: percent(x), y1: y, y2: y},
            svg('title', '', `${plural(run.length, 'incident')}, ${period}`));
    });
}

/**
 * It reaches back to `oldest`, and is `width` pixels wide.
 * @type {(incidents: Incident[], oldest: number, width: number) => Element[]}
 */
function drawTimeline(incidents, oldest, width) {
    if (!incidents.length) return [];
    const now = model.now(), span = SPANS.find(length => length > now - oldest) ?? now - oldest;
    const recent = incidents.filter(({time}) => now - time <= span).map(incident => {
        const x = 100 * Math.min(1, 1 - (now - incident.time) / span);
        return {incident, roles: rolesOf(incident), x};
    });
    const lanes = chooseLanes(recent), height = lanes.length * LANE_HEIGHT;
    const rules = lanes.map(
        (_, lane) => svg('line', {x1: 0, x2: '100%', y1: laneMiddle(lane), y2: laneMiddle(lane)}));
    const ticks = [4, 3, 2, 1, 0].map(quarters => {
        const anchor = quarters === 4 ? 'start' : 'middle';
        return svg(
            'text', {x: `${100 - 25 * quarters}%`, y: height + 13, 'text-anchor': anchor},
            quarters ? `−${duration(span * quarters / 4)}` : 'now');
    });
    const marks = ROLES.flatMap(role => lanes.flatMap((name, lane) => {
        const own = recent.filter(({roles}) => roles.get(name) === role);
        return drawMarks(own, role, laneMiddle(lane), 100 * MARK_WIDTH / width);
    }));
    return [
        html('div', '', ...lanes.map(name => linkTo(name))),
        svg('svg', {width: '100%', height: height + 18, 'aria-hidden': true}, ...rules, ...ticks,
            ...drawSpreads(recent, lanes), ...marks),
    ];
}
