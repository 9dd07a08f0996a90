// The load of each pool, router and port, since the page was opened.

const POOLS_SHOWN = 12, POOLS_SAMPLED = 200, LOAD_SPAN_MAX = 10 * MINUTE;
const CHART_WIDTH = 600, CHART_HEIGHT = 100;

/**
 * @typedef {object} Sample
 * @property {number} time
 * @property {boolean} followsGap The page was hidden, or out of contact, before it.
 * @property {number} size
 * @property {number} running
 * @property {number} cpuPercent
 * @property {number} memory
 * @property {number} busy
 * @property {number} queued
 * @property {number} replied
 * @property {number} rate
 */
/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {string} tone
 * @property {(sample: Sample) => number} value
 * @property {(value: number) => string} format
 * @property {boolean} [hasLimit] The pool's size is drawn with it.
 */

/** @type {Chart[]} */
const MESSAGE_CHARTS = [
    {title: 'Busy', tone: 'good', value: at => at.busy, format: amount, hasLimit: true},
    {title: 'Queued', tone: 'busy', value: at => at.queued, format: amount},
    {title: 'Replies', tone: 'requires', value: at => at.rate, format: n => `${roughly(n)}/s`},
];
/** @type {Chart[]} */
const REQUEST_CHARTS = [
    {title: 'Active', tone: 'good', value: at => at.busy, format: amount},
    {title: 'Waiting', tone: 'busy', value: at => at.queued, format: amount},
    {title: 'Requests', tone: 'requires', value: at => at.rate, format: n => `${roughly(n)}/s`},
];
/** @type {Chart[]} */
const PROCESS_CHARTS = [
    {title: 'Running', tone: 'good', value: at => at.running, format: amount, hasLimit: true},
    {title: 'CPU', tone: 'busy', value: at => at.cpuPercent, format: n => `${roughly(n)}%`},
    {title: 'Memory', tone: 'requires', value: at => at.memory, format: byteSize},
];

class PoolView {
    constructor() {
        /** @type {Map<Unit, Sample[]>} */
        this.series = new Map();
        /** When the present spell of contact began. */
        this.resumedAt = 0;
    }

    /** By whether they match the tree's filter, which decides when there are too many. */
    pools() {
        const isSought = treeView.seeker();
        const all = [...model.units.values()].filter(
            ({status}) => status.kind === 'pool' || status.kind === 'router' || status.port);
        /** @type {(unit: Unit) => boolean} */
        const matches = ({name, members}) => isSought(name) ||
            members.some(member => isSought(member.name)) ||
            (model.sections.get(name)?.routees ?? []).some(isSought);
        return {wanted: all.filter(matches), others: all.filter(unit => !matches(unit))};
    }

    sample() {
        const time = model.now(), {wanted, others} = this.pools();
        this.series = new Map([...wanted, ...others].slice(0, POOLS_SAMPLED).map(unit => {
            const samples = this.series.get(unit) ?? [], last = samples[samples.length - 1];
            if (!unit.status.messages && !unit.status.port && !model.usageClock)
                return [unit, samples];
            // Events bring answers in bursts, and a rate over a moment says little.
            if (last && time - last.time < 0.9 * SECOND) return [unit, samples];
            const {running, cpuPercent, memory} = unit;
            const {size = 0, messages, requests} = unit.status;
            const {busy = requests?.active ?? 0, queued = requests?.waiting ?? 0} = unit.status;
            const replied = messages?.replied ?? requests?.total ?? 0;
            const followsGap = last?.time < this.resumedAt;
            const rate =
                last ? Math.max(0, replied - last.replied) * SECOND / (time - last.time) : 0;
            samples.push(
                {time, followsGap, size, running, cpuPercent, memory, busy, queued, replied, rate});
            while (time - samples[0].time > LOAD_SPAN_MAX) samples.shift();
            return [unit, samples];
        }));
    }

    draw() {
        const {wanted} = this.pools(), shown = wanted.slice(0, POOLS_SHOWN);
        const series = shown.map(unit => this.series.get(unit) ?? []), now = model.now();
        const age = Math.max(...series.map(samples => now - (samples[0]?.time ?? now)));
        const span =
            [MINUTE, 2 * MINUTE, 5 * MINUTE].find(ms => ms + 5 * SECOND > age) ?? LOAD_SPAN_MAX;
        const rest = wanted.length - shown.length;
        byId('pools').hidden = !shown.length;
        show(byId('pool-span'), span === MINUTE ? 'last minute' : `last ${span / MINUTE} minutes`);
        show(
            byId('charts'), ...shown.map((unit, i) => drawPool(unit, series[i], span)),
            rest > 0 && html('p', 'empty', `${amount(rest)} more; filter by name to find them.`));
    }
}

/** @type {(samples: Sample[], span: number, height: (sample: Sample) => number) => string[]} */
function trace(samples, span, height) {
    const end = samples[samples.length - 1].time;
    let curve = '', area = '';
    samples.forEach((sample, i) => {
        const x = (CHART_WIDTH * (1 - (end - sample.time) / span)).toFixed(1);
        const point = `${x} ${(CHART_HEIGHT * (0.98 - 0.86 * height(sample))).toFixed(1)}`;
        const begins = i === 0 || sample.followsGap, ends = samples[i + 1]?.followsGap ?? true;
        curve += `${begins ? 'M' : 'L'}${point}`;
        area +=
            `${begins ? `M${x} ${CHART_HEIGHT}` : ''}L${point}${ends ? `V${CHART_HEIGHT}z` : ''}`;
    });
    return [curve, area];
}

/** @type {(chart: Chart, samples: Sample[], span: number) => Element} */
function drawChart({title, tone, value, format, hasLimit}, samples, span) {
    const last = samples[samples.length - 1], peak = Math.max(...samples.map(value));
    const top = Math.max(1, peak, ...samples.map(sample => hasLimit ? sample.size : 0));
    const [curve, area] = trace(samples, span, sample => value(sample) / top);
    const [limit] = trace(samples, span, sample => sample.size / top);
    const text = format(value(last)) + (hasLimit && last.size ? ` of ${amount(last.size)}` : '');
    return html(
        'div', {class: tone, title: `At most ${format(peak)}`},
        html('div', 'figure', title, html('b', '', text)),
        svg('svg', {viewBox: `0 0 ${CHART_WIDTH} ${CHART_HEIGHT}`, preserveAspectRatio: 'none'},
            hasLimit && svg('path', {class: 'limit', d: limit}),
            svg('path', {class: 'area', d: area}), svg('path', {class: 'curve', d: curve})));
}

/** @type {(unit: Unit, samples: Sample[], span: number) => Element} */
function drawPool({name, status: {routing, messages, port, requests}}, samples, span) {
    const failed = messages?.failed ?? requests?.failed;
    const facts = [
        routing ?? port,
        messages?.replied && `p99 ${latency(messages.latency.p99_us)}`,
        failed && `${amount(failed)} failed`,
    ];
    const kind = messages ? MESSAGE_CHARTS : port ? REQUEST_CHARTS : PROCESS_CHARTS;
    const charts = samples.length ? kind : [];
    return html(
        'div', {class: 'pool', 'data-name': name},
        html('p', '', linkTo(name), html('span', 'tag', facts.filter(Boolean).join(' · '))),
        ...charts.map(chart => drawChart(chart, samples, span)));
}

const poolView = new PoolView();
