// Incidents, as marks on a lane for each worker, and as stories of what led to what.

const STORIES_SHOWN = 30, STEPS_SHOWN = 8, STEPS_UNFOLDED = 300, STEP_DEPTH_MAX = 6;
const LANES_SHOWN = 8, LANE_HEIGHT = 18, MARKED_MAX = 200;
/** Each has four quarters that can be named exactly. */
const SPANS =
    [MINUTE, 4 * MINUTE, 20 * MINUTE, HOUR, 4 * HOUR, 12 * HOUR, DAY, 4 * DAY, 28 * DAY, 360 * DAY];

/** @typedef {{latest: Incident, count: number, since: number, lastLine?: string}} Story */
/** @typedef {{incident: Incident, roles: Map<string, string>}} Marks */

class IncidentView {
    constructor() {
        /** @type {Story[]} */
        this.stories = [];
        /** The key of the incident that is shown in full. */
        this.unfolded = '';
    }

    listen() {
        byId('stories').addEventListener('click', event => {
            const key = /** @type {Element} */ (event.target).getAttribute('data-unfold');
            if (key === null) return;
            this.unfolded = key;
            this.draw();
        });
    }

    /** Those that touch a name in the tree's filter. */
    wanted() {
        const sought = treeView.sought;
        return incidentLog.prune().filter(
            ({ended}) => !sought || [...ended].some(name => name.toLowerCase().includes(sought)));
    }

    draw() {
        const incidents = this.wanted();
        /** @type {Map<string, Story>} */
        const stories = new Map();
        for (const latest of incidents) {
            const likeness = `${latest.size} ${latest.root.cause.text}`;
            const story =
                obtain(stories, likeness, () => /** @type {Story} */ ({latest, count: 0}));
            story.count++;
            story.since = latest.time;
            // Until the latest's has been read, so that a crash loop's entry does not jump.
            story.lastLine ??= latest.lastLine;
        }
        this.stories = [...stories.values()].slice(0, STORIES_SHOWN);
        const rest = stories.size - this.stories.length;
        const calm = treeView.sought ? 'No incident matches the filter.' : 'Nothing has gone down.';
        show(byId('timeline'), ...drawTimeline(incidents));
        show(
            byId('stories'),
            ...this.stories.map(story => drawStory(story, story.latest.key === this.unfolded)),
            model.summary && !incidents.length && html('p', 'empty', calm),
            rest > 0 && html('p', 'empty', `${amount(rest)} more; filter by name to find them.`));
    }

    /**
     * Events carry no output, and it often says what went wrong.
     * @param {Session} session
     */
    async readLastLines(session) {
        for (const {latest} of this.stories) {
            if (!latest.isFault || !latest.launch || latest.lastLine !== undefined) continue;
            const [explanation] = await askIfPresent(session, 'why', [latest.root.cause.subject]);
            const ends = /** @type {Explanation|undefined} */ (explanation)?.ends ?? [];
            const own = ends.find(end => end.run === latest.run && end.launch === latest.launch);
            latest.lastLine = own?.error_line ?? '';
        }
    }
}

/** @type {(incident: Incident, name: string) => string} */
function roleIn({isFault, root}, name) {
    return !isFault ? 'planned' : name === root.cause.subject ? 'cause' : 'victim';
}

/**
 * Each lane that an incident touches, and how; first where it began. A pool's routees share one.
 * @param {Incident} incident
 */
function marksOf(incident) {
    const {root: {cause: {subject}}, ended} = incident;
    /** @type {Map<string, string>} */
    const roles = new Map();
    for (const name of incident.isFault ? [subject, ...ended] : ended) {
        const stem = name.replace(/\.\d+$/, '');
        const lane = model.units.get(stem)?.status.kind === 'pool' ? stem : name;
        if (lane) obtain(roles, lane, () => roleIn(incident, name));
    }
    return {incident, roles};
}

/**
 * Lanes go to where the newest incidents began, then to what they reached, in the tree's order.
 * @param {Marks[]} all
 */
function chooseLanes(all) {
    const reached = all.map(({roles}) => [...roles.keys()].slice(0, LANES_SHOWN));
    const origins = [...new Set(reached.flatMap(lanes => lanes.slice(0, 1)))];
    const wanted = new Set([...origins.slice(0, LANES_SHOWN - 2), ...reached.flat()]);
    return inTreeOrder([...wanted].slice(0, LANES_SHOWN));
}

/** @param {string[]} names */
function inTreeOrder(names) {
    /** @type {(name: string) => number} */
    const place = name => model.units.get(name)?.place ?? model.units.size;
    return names.sort((one, other) => place(one) - place(other));
}

/** @type {(lane: number) => number} */
const laneMiddle = lane => (lane + 0.5) * LANE_HEIGHT;

/** @type {(marks: Marks, lanes: string[], x: string) => Child} */
function drawMarks({incident, roles}, lanes, x) {
    const touched = lanes.flatMap((name, lane) => roles.has(name) ? [lane] : []);
    const y1 = laneMiddle(touched[0]), y2 = laneMiddle(touched[touched.length - 1]);
    const style = `spread ${incident.isFault ? 'victim' : 'planned'}`;
    return touched.length > 0 &&
        svg('g', '', svg('title', '', `${clockTime(incident.time)} ${incident.root.cause.text}`),
            svg('line', {class: style, x1: x, x2: x, y1, y2}), ...touched.map(lane => {
                const role = roles.get(lanes[lane]), r = role === 'cause' ? 5.5 : 4.25;
                return svg('circle', {class: role, cx: x, cy: laneMiddle(lane), r});
            }));
}

/** @param {Incident[]} incidents */
function drawTimeline(incidents) {
    const marked = incidents.slice(0, MARKED_MAX);
    if (!marked.length) return [];
    const now = model.now();
    const oldest = marked[Math.min(marked.length, STORIES_SHOWN) - 1].time;
    const span = SPANS.find(length => length > now - oldest) ?? now - oldest;
    const recent = marked.filter(({time}) => now - time <= span).map(marksOf);
    const lanes = chooseLanes(recent), height = lanes.length * LANE_HEIGHT;
    const rules = lanes.map(
        (_, lane) => svg('line', {x1: 0, x2: '100%', y1: laneMiddle(lane), y2: laneMiddle(lane)}));
    const ticks = [4, 3, 2, 1, 0].map(quarters => {
        const anchor = quarters === 4 ? 'start' : 'middle';
        return svg(
            'text', {x: `${100 - 25 * quarters}%`, y: height + 13, 'text-anchor': anchor},
            quarters ? `−${duration(span * quarters / 4)}` : 'now');
    });
    const marks = recent.reverse().map(own => {
        const x = 100 * Math.min(1, 1 - (now - own.incident.time) / span);
        return drawMarks(own, lanes, `${x.toFixed(2)}%`);
    });
    return [
        html('div', '', ...lanes.map(name => linkTo(name))),
        svg('svg', {width: '100%', height: height + 18, 'aria-hidden': true}, ...rules, ...ticks,
            ...marks),
    ];
}

/** @type {(cause: Cause) => Child[]} */
function drawCause({subject, text}) {
    const isNamed = subject && text.startsWith(`${subject} `);
    return isNamed ? [linkTo(subject), plain(text.slice(subject.length))] : [plain(text)];
}

/**
 * Those that a step stopped, unless its text says so already.
 * @type {(step: Step, incident: Incident) => Child[]}
 */
function drawVictims({cause, ended}, incident) {
    const names = [...ended].filter(name => name && name !== cause.subject);
    return names.length ? chips(inTreeOrder(names), name => roleIn(incident, name)) : [];
}

/** @type {(step: Step, incident: Incident, depth: number, room: {steps: number}) => Element[]} */
function drawEffects(step, incident, depth, room) {
    const items = [];
    for (const effect of step.effects) {
        if (room.steps === 0) break;
        room.steps--;
        const item = html(
            'li', effect.cause.kind, html('span', '', ...drawCause(effect.cause)),
            ...drawVictims(effect, incident));
        const further = drawEffects(effect, incident, depth + 1, room);
        items.push(item);
        if (depth >= STEP_DEPTH_MAX) {
            items.push(...further);
        } else if (further.length) {
            item.append(html('ol', '', ...further));
        }
    }
    return items;
}

/** @type {(story: Story, isUnfolded: boolean) => Element} */
function drawStory({latest, count, since, lastLine}, isUnfolded) {
    const {root, time} = latest;
    const limit = isUnfolded ? STEPS_UNFOLDED : STEPS_SHOWN, rest = latest.steps.size - 1 - limit;
    const effects = drawEffects(root, latest, 1, {steps: limit});
    const victims = drawVictims(root, latest);
    const times = `×${count}${count === ALIKE_MAX ? '+' : ''}`;
    const more = `${plural(rest, 'more step')}; ${amount(latest.ended.size)} went down in all`;
    return html(
        'article', 'story',
        html(
            'p', '',
            html('span', `state ${latest.isFault ? 'cause' : 'planned'}`, ...drawCause(root.cause)),
            count > 1 && html('span', {class: 'chip', title: `since ${new Date(since)}`}, times),
            moment(time, `${duration(model.now() - time)} ago`)),
        lastLine &&
            html(
                'div', {class: 'last-line', title: `From its output: ${plain(lastLine)}`},
                plain(lastLine)),
        victims.length > 0 && html('div', 'victims', ...victims),
        effects.length > 0 && html('ol', '', ...effects),
        (rest > 0 || isUnfolded) &&
            html(
                'button', {'data-unfold': isUnfolded ? '' : latest.key}, rest > 0 ? more : 'Less'));
}

const incidentView = new IncidentView();
