// The table of the tree. Only the rows in view are in the document.

const SPARE_ROWS = 6, INDENTS_MAX = 8;
/** A pool with more routees than this starts folded. */
const OPEN_POOL_MAX = 2;

/** @typedef {{unit: Unit, depth: number, isOpen: boolean}} Row */

class TreeView {
    constructor() {
        this.viewport = byId('viewport');
        this.filter = /** @type {HTMLInputElement} */ (byId('filter'));
        this.onlyTrouble = /** @type {HTMLInputElement} */ (byId('only-trouble'));
        /** @type {Map<string, boolean>} Whether each group or pool is open. */
        this.folds = new Map();
        /** @type {Row[]} */
        this.rows = [];
        /** @type {Map<string, number>} The row of each name, or of the folded group around it. */
        this.places = new Map();
        /** @type {Wire[]} */
        this.wires = [];
        this.gutter = 0;
    }

    listen() {
        this.viewport.addEventListener('scroll', () => this.paint());
        this.viewport.addEventListener('click', event => this.onClick(event));
        this.viewport.addEventListener('keydown', event => this.onKey(event));
        this.filter.addEventListener('keydown', event => this.onFilterKey(event));
        for (const control of [this.filter, this.onlyTrouble]) {
            control.addEventListener('input', () => {
                this.viewport.scrollTop = 0;
                draw();
            });
        }
        document.addEventListener('keydown', event => {
            if (event.key !== '/' || event.target === this.filter) return;
            event.preventDefault();
            this.filter.focus();
        });
    }

    get sought() {
        return this.filter.value.trim().toLowerCase();
    }

    /** Tells whether the filter names a node, or a group or pool around it. */
    seeker() {
        const sought = this.sought;
        /** @type {(name: string) => boolean} */
        const isSought = name => {
            const pool = model.poolOrSelf(name);
            const above = pool !== name ? pool : model.units.get(name)?.parent?.name;
            return name.toLowerCase().includes(sought) || (above !== undefined && isSought(above));
        };
        return isSought;
    }

    /** What passes the filters, with the groups around it; or nothing, if no filter is set. */
    matches() {
        const isSought = this.seeker(), onlyTrouble = this.onlyTrouble.checked;
        if (!this.sought && !onlyTrouble) return undefined;
        /** @type {Set<Unit>} */
        const found = new Set();
        for (const unit of model.units.values()) {
            if (!isSought(unit.name) || (onlyTrouble && troubleRank(unit) === undefined)) continue;
            /** @type {Unit|undefined} */
            let above = unit;
            for (; above && !found.has(above); above = above.parent) found.add(above);
        }
        return found;
    }

    /** @param {Unit} unit */
    isOpen(unit) {
        if (!unit.members.length) return false;
        return obtain(
            this.folds, unit.name,
            () => unit.status.kind !== 'pool' || unit.members.length <= OPEN_POOL_MAX);
    }

    arrange() {
        const matches = this.matches();
        this.rows = [];
        this.places = new Map();
        for (const unit of model.units.values()) {
            if (matches && !matches.has(unit)) continue;
            const above = this.places.get(unit.parent?.name ?? '') ?? -1, parent = this.rows[above];
            if (parent && !parent.isOpen) {
                this.places.set(unit.name, above);
                continue;
            }
            this.places.set(unit.name, this.rows.length);
            const isOpen = Boolean(matches) || this.isOpen(unit);
            this.rows.push({unit, depth: parent ? parent.depth + 1 : 0, isOpen});
        }
        this.wires = gatherWires(name => this.places.get(name));
        this.gutter = gutterWidth(assignLanes(this.wires, this.rows.length));
    }

    draw() {
        this.arrange();
        byId('tree').style.setProperty('--gutter', `${this.gutter}px`);
        byId('canvas').style.height = `${this.rows.length * ROW_HEIGHT + 4}px`;
        show(byId('legend'), ...drawLegend(this.wires));
        this.paint();
    }

    get chosen() {
        return this.places.get(selectedName()) ?? -1;
    }

    paint() {
        const {scrollTop, clientHeight} = this.viewport, chosen = this.chosen;
        const fitting = Math.ceil(clientHeight / ROW_HEIGHT);
        const top = Math.min(Math.floor(scrollTop / ROW_HEIGHT), this.rows.length - fitting);
        const first = Math.max(0, top - SPARE_ROWS), last = top + fitting + SPARE_ROWS;
        const rows = this.rows.slice(first, last);
        byId('rows').style.top = `${first * ROW_HEIGHT}px`;
        show(
            byId('rows'), ...rows.map((row, i) => drawRow(row, first + i, first + i === chosen)),
            drawWires(this.wires, this.gutter, first, rows.length, chosen),
            model.summary && !rows.length && html('p', 'empty', 'Nothing to show.'));
        this.viewport.setAttribute('aria-activedescendant', `row-${chosen}`);
    }

    /** Brings the selection into view. */
    reveal() {
        for (let unit = model.units.get(selectedName())?.parent; unit; unit = unit.parent) {
            this.folds.set(unit.name, true);
        }
        this.draw();
        if (this.chosen < 0) return;
        const top = this.chosen * ROW_HEIGHT, {scrollTop, clientHeight} = this.viewport;
        this.viewport.scrollTop =
            Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    }

    /** @type {(unit: Unit, isOpen: boolean) => void} */
    fold(unit, isOpen) {
        this.folds.set(unit.name, isOpen);
        this.draw();
    }

    /** @param {MouseEvent} event */
    onClick(event) {
        const target = /** @type {Element} */ (event.target);
        const unit = model.units.get(target.closest('.row')?.getAttribute('data-name') ?? '');
        if (!unit) return;
        if (target.matches('.fold') && unit.members.length) {
            this.fold(unit, !this.isOpen(unit));
        } else {
            select(unit.name === selectedName() ? '' : unit.name);
            if (selectedName()) detailView.reveal();
        }
    }

    /**
     * Enter and Down go on to the tree: to the very name, or else the first that matches.
     * @param {KeyboardEvent} event
     */
    onFilterKey(event) {
        if (event.isComposing || (event.key !== 'Enter' && event.key !== 'ArrowDown')) return;
        event.preventDefault();
        const sought = this.sought, names = this.rows.map(row => row.unit.name);
        const match = names.find(name => name.toLowerCase() === sought) ??
            names.find(name => name.toLowerCase().includes(sought));
        if (match === undefined) return;
        select(match);
        this.viewport.focus();
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        if (event.altKey || event.ctrlKey || event.metaKey) return;
        const at = this.chosen, page = Math.floor(this.viewport.clientHeight / ROW_HEIGHT);
        /** @type {Record<string, number|undefined>} */
        const moves = {
            ArrowDown: at + 1,
            ArrowUp: at - 1,
            PageDown: at + page,
            PageUp: at - page,
            Home: 0,
            End: Infinity,
        };
        const to = moves[event.key];
        if (to !== undefined && this.rows.length) {
            const row = this.rows[Math.max(0, Math.min(to, this.rows.length - 1))];
            select(row.unit.name, 'replaceState');
        } else if (at >= 0 && (event.key === 'ArrowLeft' || event.key === 'ArrowRight')) {
            this.fold(this.rows[at].unit, event.key === 'ArrowRight');
        } else if (event.key === 'Escape') {
            select('');
        } else {
            return;
        }
        event.preventDefault();
    }
}

/** @param {Status} status */
function kindOf({kind, size, strategy, next_run_ms}) {
    if (next_run_ms) return `next in ${duration(next_run_ms - model.now())}`;
    return {process: '', group: strategy, pool: `pool of ${amount(size ?? 0)}`, router: kind}[kind];
}

/** @type {(row: Row, index: number, isChosen: boolean) => Element} */
function drawRow({unit, depth, isOpen}, index, isChosen) {
    const {kind, state, restarts} = unit.status;
    const hasDown = kind !== 'process' && unit.down > 0;
    const note = [
        hasDown && `${amount(unit.down)} of ${amount(unit.workers)} down`,
        kind !== 'process' && unit.flapping > 0 && `${amount(unit.flapping)} flapping`,
        plain(unit.status.note ?? '')
    ].filter(Boolean).join('; ');
    const indents = Array.from({length: Math.min(depth, INDENTS_MAX)}, () => html('i', 'indent'));
    /** @type {(style: string, value: number|undefined, text: string) => Element} */
    const figure = (style, value, text) =>
        html('span', (value ?? 0) >= 0.05 ? style : `${style} zero`, text);
    const attributes = {
        id: `row-${index}`,
        class: 'row',
        role: 'treeitem',
        'data-name': unit.name,
        'aria-level': depth + 1,
        'aria-selected': isChosen,
        'aria-expanded': unit.members.length ? isOpen : null,
    };
    return html(
        'div', attributes,
        html(
            'span', {class: 'name', title: unit.name}, ...indents, html('i', 'fold'),
            html('span', 'label', unit.name), html('span', 'tag', kindOf(unit.status))),
        (hasDown || unit.flapping) && state === 'running' ? html('span', 'state busy', state) :
                                                            stateLabel(state),
        html('span', 'age', kind !== 'router' && duration(model.now() - unit.since)),
        figure('restarts', restarts, restarts === undefined ? '' : amount(restarts)),
        figure('cpu', unit.cpuPercent, unit.memory ? `${roughly(unit.cpuPercent)}%` : ''),
        figure('memory', unit.memory, unit.memory ? byteSize(unit.memory) : ''),
        html('span', {class: 'note', title: note}, note));
}

const treeView = new TreeView();
