// The list of incidents, as stories of what led to what.

const STORIES_SHOWN = 30, STEPS_SHOWN = 8, STEPS_OPENED = 300, STEP_DEPTH_MAX = 6;
/** How many workers' last lines one request asks for. */
const LINES_ASKED = 30;

class IncidentView {
    constructor() {
        /** @type {Incident[]} Newest first. */
        this.all = [];
    }

    /** Those that touch something that the tree's filter names. */
    wanted() {
        if (!treeView.sought) return this.all;
        const isSought = treeView.seeker();
        return this.all.filter(
            ({ended, steps}) => [...ended].some(isSought) ||
                [...steps.values()].some(step => isSought(step.cause.subject)));
    }

    draw() {
        this.all = incidentLog.prune();
        const incidents = this.wanted(), stories = gatherStories(incidents);
        const isOpen = isOpened('stories'), rest = stories.length - STORIES_SHOWN;
        const shown = isOpen ? stories : stories.slice(0, STORIES_SHOWN);
        const oldest = Math.min(
            ...shown.map(story => story.incidents[0].time),
            ...incidents.slice(0, ALIKE_MAX).map(({time}) => time));
        const calm = treeView.sought ? 'No incident matches the filter.' : 'Nothing has gone down.';
        const width = byId('timeline').querySelector('svg')?.clientWidth || 300;
        show(byId('timeline'), ...drawTimeline(incidents, oldest, width));
        show(
            byId('stories'), ...shown.map(drawStory),
            model.summary && !incidents.length && html('p', 'empty', calm),
            rest > 0 && openButton('stories', isOpen ? 'Less' : `and ${amount(rest)} more`));
    }

    /**
     * Events carry no output, and it often says what went wrong.
     * @param {Session} session
     */
    async readLastLines(session) {
        const unread = incidentLog.prune().filter(
            ({isFault, launch, lastLine, root}) =>
                isFault && launch && lastLine === undefined && model.units.has(root.cause.subject));
        const names = [...new Set(unread.map(({root}) => root.cause.subject))];
        if (!names.length) return;
        /** @type {Explanation[]} */
        const answers = await askIfPresent(session, 'why', names.slice(0, LINES_ASKED));
        for (const incident of unread) {
            const {root, run, launch} = incident;
            const ends = answers.find(({name}) => name === root.cause.subject)?.ends;
            const own = ends?.find(end => end.run === run && end.launch === launch);
            if (ends) incident.lastLine = own?.error_line ?? null;
        }
    }
}

/** @type {(cause: Cause) => Child[]} */
function drawCause({subject, text}) {
    const isNamed = subject && text.startsWith(`${subject} `);
    return isNamed ? [linkTo(subject), plain(text.slice(subject.length))] : [plain(text)];
}

/**
 * Those that a step stopped, unless its text says so already.
 * @type {(step: Step, incident: Incident, key: string) => Child[]}
 */
function drawVictims({cause, ended}, incident, key) {
    const names = model.inOrder([...ended].filter(name => name && name !== cause.subject));
    return names.length ? chips(names, name => roleIn(incident, name), key + cause.subject) : [];
}

/** @typedef {{steps: number, key: string}} Room */

/** @type {(step: Step, incident: Incident, depth: number, room: Room) => Element[]} */
function drawEffects(step, incident, depth, room) {
    const items = [];
    for (const effect of step.effects) {
        if (room.steps === 0) break;
        room.steps--;
        const item = html(
            'li', effect.cause.kind, html('span', '', ...drawCause(effect.cause)),
            ...drawVictims(effect, incident, room.key));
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

/** @param {string} line */
function drawLastLine(line) {
    return html('div', {class: 'last-line', title: `From its output: ${plain(line)}`}, plain(line));
}

/** @param {Incident} incident */
function drawRepeat(incident) {
    const {time, root, ended, lastLine, key} = incident;
    return html(
        'div', 'repeat',
        html(
            'p', '', moment(time), ' ', ...drawCause(root.cause),
            ...drawVictims({...root, ended}, incident, key)),
        lastLine && drawLastLine(lastLine),
        lastLine === null && html('div', 'muted', 'Its output is no longer kept.'));
}

/** @param {Story} story */
function drawStory(story) {
    const {incidents, isMixed} = story, [latest] = incidents, {root, time} = latest;
    const key = digest(story.key), count = incidents.length;
    const isWhole = isOpened(`steps ${key}`), limit = isWhole ? STEPS_OPENED : STEPS_SHOWN;
    const effects = drawEffects(root, latest, 1, {steps: limit, key});
    const ended =
        latest.isChore ? new Set(incidents.flatMap(it => [...it.root.ended])) : root.ended;
    const victims = drawVictims({...root, ended}, latest, key);
    const lastLine = latest.lastLine ?? (!isMixed && incidents.find(it => it.lastLine)?.lastLine);
    const times =
        isMixed ? `and ${count - 1} similar` : `×${count}${count === ALIKE_MAX ? '+' : ''}`;
    const rest = latest.steps.size - 1 - limit;
    const more = `${plural(rest, 'more step')}; ${amount(latest.ended.size)} went down in all`;
    return html(
        'article', 'story',
        html(
            'p', '',
            html(
                'span', `state ${latest.isFault ? 'cause' : 'planned'}`,
                ...drawCause(headlineOf(story))),
            count > 1 && openButton(key, times, 'chip'),
            latest.isOfEarlierRun && html('span', 'tag', 'earlier run'),
            moment(time, `${duration(model.now() - time)} ago`)),
        lastLine && drawLastLine(lastLine),
        victims.length > 0 && html('div', 'victims', ...victims),
        effects.length > 0 && html('ol', '', ...effects),
        (rest > 0 || isWhole) && openButton(`steps ${key}`, rest > 0 ? more : 'Less'),
        count > 1 && isOpened(key) && html('div', 'repeats', ...incidents.map(drawRepeat)));
}

const incidentView = new IncidentView();
