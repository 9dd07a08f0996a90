// What is wrong now, by name and with its cause, so that nobody has to look for it in the tree.

const TROUBLES_SHOWN = 3, TROUBLES_OPENED = 100;

/**
 * Lower is worse: causes come before what merely waits for them. Undefined if all is well.
 * @param {Unit} unit
 */
function troubleRank({status: {kind, state, down, flapping, overdue}}) {
    if (state === 'failed' || state === 'backoff') return 0;
    if (kind !== 'process') return undefined;
    if (flapping || overdue) return 1;
    return !down ? undefined : state === 'waiting' ? 3 : 2;
}

/** @type {(unit: Unit, crash: Incident|undefined) => Element} */
function drawTrouble({name, status: {state, note}}, crash) {
    const line = crash?.lastLine ?? '', isNews = line && !note.includes(line.slice(0, 40));
    return html(
        'div', 'trouble',
        html(
            'p', '', linkTo(name), ' ', stateLabel(state, 'pill'), ' ',
            html('span', 'note', plain(note))),
        isNews && drawLastLine(line));
}

/** @param {Summary} summary */
function drawOrphans({orphans, orphan_count}) {
    const names = orphans.map(({name, pid}) => `${plain(name)} (pid ${pid})`).join(', ');
    const rest = orphan_count - orphans.length;
    return orphan_count > 0 &&
        html('p', 'trouble', html('b', '', plural(orphan_count, 'orphan')),
             ` of no known worker: ${names}${rest > 0 ? ` and ${amount(rest)} more` : ''}`);
}

const troubleView = {
    draw() {
        if (!model.summary) return;
        /** @type {Unit[][]} */
        const ranks = [];
        for (const unit of model.units.values()) {
            const rank = troubleRank(unit);
            if (rank !== undefined) (ranks[rank] ??= []).push(unit);
        }
        const all = ranks.flat(), isOpen = isOpened('trouble');
        const shown = all.slice(0, isOpen ? TROUBLES_OPENED : TROUBLES_SHOWN);
        /** @type {(unit: Unit) => Incident|undefined} */
        const crashOf = ({name, status}) => status.flapping ?
            incidentView.all.find(({isFault, root}) => isFault && root.cause.subject === name) :
            undefined;
        const rest = `and ${amount(all.length - shown.length)} more`;
        byId('trouble').hidden = !all.length && !model.summary.orphan_count;
        show(
            byId('troubles'), ...shown.map(unit => drawTrouble(unit, crashOf(unit))),
            isOpen && all.length > shown.length &&
                html('p', 'trouble muted', `${rest}; "Only trouble" shows them in the tree.`),
            all.length > TROUBLES_SHOWN && openButton('trouble', isOpen ? 'Less' : rest),
            drawOrphans(model.summary));
    },
};
