// Keeps in contact while the page is visible, and draws it.

const RETRY_PAUSE = SECOND, DRAW_PAUSE = 150;

const statusPoll = new Poll(SECOND, async session => {
    const isFirst = !model.summary;
    await model.readStatus(session);
    setContact('live');
    poolView.sample();
    if (!isFirst) return;
    treeView.reveal();
    usagePoll.now();
    detailPoll.now();
});
const usagePoll = new Poll(2 * SECOND, async session => {
    if (model.summary) await model.readUsage(session);
});
// No event tells of a link that a worker has made, or of a reload that only changes relations.
const graphPoll = new Poll(5 * SECOND, session => model.readGraph(session));
const detailPoll = new Poll(SECOND, session => detailView.read(session));
const lastLinePoll = new Poll(SECOND / 2, session => incidentView.readLastLines(session));
const historyPoll =
    new Poll(Infinity, session => session.stream('history', [], end => incidentLog.add(end)));
const polls = [statusPoll, graphPoll, historyPoll, detailPoll, usagePoll, lastLinePoll];

/** @type {(contact: 'live'|'paused'|'lost', why?: string) => void} */
function setContact(contact, why = '') {
    document.body.dataset.contact = contact;
    model.frozenAt = contact === 'live' ? undefined : model.now();
    const asOf = model.summary ? ` This is the tree as it was at ${clockTime(model.now())}.` : '';
    const tone = {live: 'good', paused: 'calm', lost: 'bad'}[contact];
    show(byId('contact'), html('span', `state ${tone}`, contact === 'lost' ? 'offline' : contact));
    show(
        byId('banner'), why && html('b', '', 'No contact with Coppice: '),
        why && `${plain(why)}.${asOf} Trying again…`);
}

function drawHeader() {
    if (!model.summary) return;
    const {name, changed_file, config, version} = model.summary;
    const total = model.total(unit => unit.workers), down = model.total(unit => unit.down);
    const flapping = model.total(unit => unit.flapping);
    const health = down || flapping ? 'degraded' : 'healthy';
    const state = model.summary.state === 'stopping' ? 'stopping' : health;
    const contact = document.body.dataset.contact;
    /** @type {(figure: string, words: string) => Element} */
    const fact = (figure, words) => html('span', '', html('b', '', figure), ` ${words}`);
    const memory = model.total(unit => unit.memory);
    const restarts = model.total(unit => unit.status.restarts ?? 0);
    document.title = `${name}${contact === 'live' ? `: ${state}` : ''} – Coppice`;
    byId('tree-name').title = `${config}, under Coppice ${version}`;
    show(byId('tree-name'), name);
    show(
        byId('summary'), stateLabel(state, 'pill'),
        down ? fact(`${amount(down)} of ${amount(total)}`, 'down') :
               fact(amount(total), total === 1 ? 'worker' : 'workers'),
        flapping > 0 && fact(amount(flapping), 'flapping'),
        fact(amount(restarts), restarts === 1 ? 'restart' : 'restarts'),
        memory > 0 && fact(`${roughly(model.total(unit => unit.cpuPercent))}%`, 'CPU'),
        memory > 0 && fact(byteSize(memory), 'memory'),
        changed_file &&
            html(
                'span', {class: 'state busy', title: changed_file},
                'config changed, not reloaded'));
}

function draw() {
    model.addUp();
    drawHeader();
    for (const view of [treeView, incidentView, troubleView, poolView, detailView]) view.draw();
}

let isDrawDue = false, drawCost = 0;

/** Draws soon. A storm of events leaves the browser time for its user. */
function redraw() {
    if (isDrawDue) return;
    isDrawDue = true;
    setTimeout(() => {
        const began = performance.now();
        isDrawDue = false;
        draw();
        drawCost = performance.now() - began;
    }, Math.max(DRAW_PAUSE, 4 * drawCost));
}

/** @type {(session: Session, event: End & Change & {kind: string, text: string}) => void} */
function onEvent(session, event) {
    switch (event.kind) {
        case 'following': // from here on nothing is missed, so the past can be read
            model.skew = event.time_ms - Date.now();
            poolView.resumedAt = event.time_ms;
            for (const poll of polls) poll.run(session);
            return;
        case 'state':
            model.apply(event, event.time_ms);
            break;
        case 'end':
            incidentLog.add(event);
            lastLinePoll.hurry();
            break;
        case 'added':
        case 'removed':
            graphPoll.hurry();
            break;
        case 'lost':
            historyPoll.hurry();
            break;
        case 'exit':
            session.end(`the daemon has exited${event.text ? ` (${event.text})` : ''}`);
            break;
    }
    if (event.name === selectedName()) detailPoll.hurry();
    statusPoll.hurry();
    redraw();
}

async function keepInContact() {
    for (;;) {
        while (document.hidden) {
            await new Promise(shown => addEventListener('visibilitychange', shown, {once: true}));
        }
        const session = new Session();
        document.onvisibilitychange = () => session.end('');
        session.stream('events', [], event => onEvent(session, event))
            .then(() => session.end('the daemon has gone'), error => session.end(error));
        const why = await session.ended;
        setContact(why ? 'lost' : 'paused', why);
        draw();
        if (why) await new Promise(resume => setTimeout(resume, RETRY_PAUSE));
    }
}

function onSelection() {
    detailView.clear();
    detailPoll.now();
    treeView.reveal();
    detailView.draw();
}

/** If the address names an element too, as `#log` does, the browser has just gone to it. */
function undoJump() {
    if (!document.getElementById(selectedName())) return;
    treeView.viewport.focus({preventScroll: true});
    scrollTo(0, 0);
}

/** @param {MouseEvent} event */
function onClick(event) {
    const target = /** @type {Element} */ (event.target);
    const key = target.getAttribute('data-opens'), link = target.closest('a');
    if (key !== null) {
        if (!opened.delete(key)) opened.add(key);
        draw();
    } else if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
        event.preventDefault();
        select(decodeURIComponent(link.hash.slice(1)));
        if (link.hash) detailView.reveal();
    }
}

for (const view of [treeView, detailView]) view.listen();
addEventListener('click', onClick);
addEventListener('resize', redraw);
addEventListener('choose', onSelection);
addEventListener('hashchange', onSelection);
for (const arrival of ['load', 'hashchange']) addEventListener(arrival, undoJump);
keepInContact();
