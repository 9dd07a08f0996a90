// Building and updating elements. Strings only ever become text nodes or attribute values.

/** @typedef {Node|string|false|null|undefined} Child */
/** @typedef {Record<string, string|number|boolean|null|undefined>} Attributes */

/** @type {(children: Child[]) => Node[]} */
const nodesOf = children =>
    children.flatMap(child => !child ? [] : [typeof child === 'string' ? new Text(child) : child]);

/** @type {(element: Element, attributes: Attributes|string, children: Child[]) => Element} */
function furnish(element, attributes, children) {
    const all = typeof attributes === 'string' ? {class: attributes || null} : attributes;
    for (const [name, value] of Object.entries(all)) {
        if (value != null) element.setAttribute(name, String(value));
    }
    element.append(...nodesOf(children));
    return element;
}

/**
 * A string in place of the attributes is the class.
 * @type {(tag: string, attributes: Attributes|string, ...children: Child[]) => Element}
 */
function html(tag, attributes, ...children) {
    return furnish(document.createElement(tag), attributes, children);
}

/** @type {typeof html} */
function svg(tag, attributes, ...children) {
    const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
    return furnish(element, attributes, children);
}

/** @param {string} id */
function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {(old: Element, fresh: Element) => void} */
function copyAttributes(old, fresh) {
    for (const name of old.getAttributeNames()) {
        if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const {name, value} of fresh.attributes) {
        if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
}

/**
 * Gives `parent` these children by changing only what differs, so that focus, selected text and a
 * click that is under way all survive.
 * @type {(parent: Element, ...children: Child[]) => void}
 */
function show(parent, ...children) {
    const nodes = nodesOf(children);
    let old = parent.firstChild;
    for (const fresh of nodes) {
        const next = old?.nextSibling ?? null;
        if (!old) {
            parent.append(fresh);
        } else if (old.nodeName !== fresh.nodeName) {
            old.replaceWith(fresh);
        } else if (old instanceof Element && fresh instanceof Element) {
            copyAttributes(old, fresh);
            show(old, ...fresh.childNodes);
        } else if (old.nodeValue !== fresh.nodeValue) {
            old.nodeValue = fresh.nodeValue;
        }
        old = next;
    }
    while (parent.childNodes.length > nodes.length) parent.lastChild?.remove();
}

/** @param {string} name */
function addressOf(name) {
    return '#' + encodeURIComponent(name);
}

/** The selected node is the address's fragment, so it can be shared, and Back works. */
function selectedName() {
    try {
        return decodeURIComponent(location.hash.slice(1));
    } catch {
        return '';
    }
}

/**
 * @param {string} name
 * @param {string} [style]
 */
function linkTo(name, style) {
    return html('a', {href: addressOf(name), class: style}, name);
}

/**
 * Selects without going to the fragment, which would move the focus to any element with that id.
 * @type {(name: string, how?: 'pushState'|'replaceState') => void}
 */
function select(name, how = 'pushState') {
    if (name === selectedName()) return;
    history[how](null, '', location.href.split('#')[0] + addressOf(name));
    dispatchEvent(new Event('choose'));
}

/**
 * A short key for a long text: two 32-bit hashes.
 * @param {string} text
 */
function digest(text) {
    let one = 0, other = 0;
    for (let i = 0; i < text.length; i++) {
        one = Math.imul(one ^ text.charCodeAt(i), 0x01000193);
        other = Math.imul(other ^ (other >>> 15) ^ text.charCodeAt(i), 0x5bd1e995);
    }
    return `${one},${other}`;
}

/** @type {Set<string>} The keys of all that the reader has opened. */
const opened = new Set();

/** @type {(key: string) => boolean} */
const isOpened = key => opened.has(key);

/** @type {(key: string, label: string, style?: string) => Element} */
function openButton(key, label, style = 'more') {
    return html('button', {class: style, 'data-opens': key, 'aria-expanded': isOpened(key)}, label);
}

const CHIPS_SHOWN = 8;

/** @type {(names: string[], style: (name: string) => string, place: string) => Child[]} */
function chips(names, style, place) {
    const key = `chips ${place}`, isOpen = isOpened(key), rest = names.length - CHIPS_SHOWN;
    const shown = isOpen ? names : names.slice(0, CHIPS_SHOWN);
    return [
        ...shown.map(name => linkTo(name, `chip ${style(name)}`)),
        rest > 0 && openButton(key, isOpen ? 'less' : `and ${amount(rest)} more`),
    ];
}

/** @type {(ms: number, text?: string) => Element} */
function moment(ms, text = clockTime(ms)) {
    return html('time', {title: new Date(ms).toString()}, text);
}
