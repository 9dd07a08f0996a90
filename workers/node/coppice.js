// Sends messages to Coppice's pools, and carries the pools whose work is a JavaScript function.
//
//     const coppice = require('coppice');
//     console.log(await coppice.call('thumbs', 'photo.png'));
//
// The daemon has a copy of this file inside it, which it runs for `function = FILE.js:NAME`.
'use strict';

const fs = require('node:fs');
const net = require('node:net');
const path = require('node:path');
const url = require('node:url');
const util = require('node:util');

/** @typedef {string|Uint8Array} Message */
/** @typedef {{key?: Message, timeout?: number}} Options */

class CoppiceError extends Error {
    /** @param {string} fault @param {string} reason */
    constructor(fault, reason) {
        super(reason);
        this.name = 'CoppiceError';
        this.fault = fault;
    }
}

// ---- Frames, as docs/messages.md describes them ----

const HEAD = 19, UNCOUNTED = 6, VERSION = 1;
const AT = {
    size: 0,
    version: 4,
    type: 5,
    id: 6,
    fault: 14,
    nameSize: 15,
    keySize: 17
};
const CALL = 16, CAST = 17, REPLY = 23, FAILURE = 24, DONE = 25, DELIVERY = 29, READY = 32;
const FAULTS =
    'unknown_name no_protocol stopped crashed timeout protocol refused invalid busy storage'.split(
        ' ');
const MAX_NAME = 1024, MAX_KEY = 65535, MAX_BODY = 16 << 20;
const NOTHING = new Uint8Array();

/** @param {Message} text @returns {Uint8Array} */
function encode(text) {
    if (typeof text === 'string') return Buffer.from(text);
    if (text instanceof Uint8Array) return text;
    throw new TypeError(`expected a string or a Buffer, not ${typeof text}; try JSON.stringify()`);
}

/** @param {number} type @param {number} id */
function frame(type, id, body = NOTHING, name = NOTHING, key = NOTHING) {
    const bytes = Buffer.allocUnsafe(HEAD + name.length + key.length + body.length);
    bytes.fill(0, 0, HEAD);
    bytes.writeUInt32LE(bytes.length - UNCOUNTED, AT.size);
    bytes[AT.version] = VERSION;
    bytes[AT.type] = type;
    bytes.writeUIntLE(id, AT.id, 6);
    bytes.writeUInt16LE(name.length, AT.nameSize);
    bytes.writeUInt16LE(key.length, AT.keySize);
    bytes.set(name, HEAD);
    bytes.set(key, HEAD + name.length);
    bytes.set(body, HEAD + name.length + key.length);
    return bytes;
}

/**
 * @param {net.Socket} socket
 * @param {(type: number, id: number, fault: number, body: Buffer) => void} take
 */
function readFrames(socket, take) {
    /** @type {Buffer[]} */
    let pieces = [];
    let missing = 0;
    socket.on('data', piece => {
        pieces.push(piece);
        if ((missing -= piece.length) > 0) return;
        let data = pieces.length > 1 ? Buffer.concat(pieces) : piece;
        while (data.length >= HEAD) {
            if (data[AT.version] !== VERSION) {
                socket.destroy(new Error('Coppice speaks another version of the protocol'));
                return;
            }
            const end = UNCOUNTED + data.readUInt32LE(AT.size);
            if ((missing = end - data.length) > 0) break;
            const start = HEAD + data.readUInt16LE(AT.nameSize) + data.readUInt16LE(AT.keySize);
            take(
                data[AT.type], data.readUIntLE(AT.id, 6), data[AT.fault],
                data.subarray(start, end));
            data = data.subarray(end);
        }
        pieces = data.length > 0 ? [data] : [];
    });
}

// ---- Finding a tree, as coppicectl does ----

/** @template T @param {() => T} action @returns {T|undefined} */
function attempt(action) {
    try {
        return action();
    } catch {
        return undefined;
    }
}

/** @param {string} directory @param {RegExp} pattern */
function list(directory, pattern) {
    const names = attempt(() => fs.readdirSync(directory)) ?? [];
    return names.filter(name => pattern.test(name)).sort().map(name => `${directory}/${name}`);
}

function runtimeDirectories() {
    const user = process.geteuid?.(), chosen = process.env.COPPICE_RUNTIME_DIR;
    const candidates = [chosen || '/run/coppice'];
    for (const place of chosen ? [] : ['/tmp', '/dev/shm']) {
        candidates.push(...list(place, new RegExp(`^coppice-${user}\\..{6}$`)));
        candidates.push(`${place}/coppice-${user}`);
    }
    return candidates.filter(candidate => {
        const status = attempt(() => fs.lstatSync(candidate));
        return status?.isDirectory() && status.uid === user && !(status.mode & 0o022);
    });
}

/**
 * The same as hash_bytes() in supervisor/base/hash.h.
 * @param {string} text
 */
function hash(text) {
    let value = 0xcbf29ce484222325n;
    for (const byte of Buffer.from(text))
        value = BigInt.asUintN(64, (value ^ BigInt(byte)) * 0x100000001b3n);
    value = BigInt.asUintN(64, (value ^ value >> 30n) * 0xbf58476d1ce4e5b9n);
    value = BigInt.asUintN(64, (value ^ value >> 27n) * 0x94d049bb133111ebn);
    return (value ^ value >> 31n).toString(16).padStart(16, '0');
}

/** @param {string} file */
function realPath(file) {
    return attempt(() => fs.realpathSync(file)) ?? path.resolve(file);
}

/** @param {string} config */
function socketsOf(config) {
    const real = realPath(config);
    return runtimeDirectories().flatMap(directory => {
        const aliases = list(directory, /\.file$/).filter(alias => realPath(alias) === real);
        const others = aliases.map(alias => alias.replace(/file$/, 'sock'));
        return [`${directory}/${hash(real)}.sock`, ...others];
    });
}

/** @param {string} file @returns {Promise<net.Socket>} */
async function dial(file) {
    const O_PATH = 0o10000000;
    // By way of a descriptor, a path of any length fits in an address.
    const held = Buffer.byteLength(file) > 107 ? fs.openSync(file, O_PATH) : -1;
    try {
        return await new Promise((resolve, reject) => {
            const socket = net.connect({path: held < 0 ? file : `/proc/self/fd/${held}`});
            socket.once('error', reject).once('connect', () => resolve(socket));
        });
    } finally {
        if (held >= 0) fs.closeSync(held);
    }
}

/** @param {{config?: string, socket?: string}} tree */
async function connect(tree) {
    const socket = tree.socket || (tree.config ? '' : process.env.COPPICE_SOCKET);
    const config =
        tree.config || (fs.existsSync('coppice.ini') ? 'coppice.ini' : '/etc/coppice/coppice.ini');
    for (const file of socket ? [socket] : socketsOf(config)) {
        try {
            return await dial(file);
        } catch (error) {
            const {code, message} = /** @type {NodeJS.ErrnoException} */ (error);
            if (!['ENOENT', 'ECONNREFUSED', 'ENOTDIR'].includes(code ?? ''))
                throw new CoppiceError('connection', `cannot connect to ${file}: ${message}`);
        }
    }
    const where = socket ? `at ${socket}` : `for ${config}; name a tree with new Client({config})`;
    throw new CoppiceError('connection', `no coppice is running ${where}`);
}

// ---- Applications ----

/** Requests that are open. It keeps the process alive only while there are some. */
class Connection {
    /** @type {Map<number, (answer: Buffer|CoppiceError) => void>} */
    #open = new Map();
    #lastId = 0;
    /** @type {net.Socket|undefined} */
    #socket;
    /** @type {Buffer[]} */
    #unsent = [];
    /** @type {CoppiceError|undefined} */
    breakage;

    /** @param {{config?: string, socket?: string}} tree */
    constructor(tree) {
        connect(tree).then(socket => this.#begin(socket), error => this.close(error));
    }

    /** @param {net.Socket} socket */
    #begin(socket) {
        this.#socket = socket;
        if (this.breakage) socket.destroy();
        if (this.#open.size === 0) socket.unref();
        let reason = 'Coppice hung up before it answered';
        socket.on('error', error => reason += `: ${error.message}`);
        socket.on('close', () => this.close(new CoppiceError('connection', reason)));
        readFrames(socket, (type, id, fault, body) => {
            if (type === REPLY || type === DONE) this.#conclude(id, body);
            if (type !== FAILURE) return;
            const error = new CoppiceError(FAULTS[fault - 1] ?? `fault ${fault}`, body.toString());
            if (id === 0) this.close(error);
            this.#conclude(id, error);
        });
        this.#flush();
    }

    #flush() {
        if (this.#socket?.writable) this.#socket.write(Buffer.concat(this.#unsent.splice(0)));
    }

    /** @param {number} id @param {Buffer|CoppiceError} answer */
    #conclude(id, answer) {
        this.#open.get(id)?.(answer);
        this.#open.delete(id);
        if (this.#open.size === 0) this.#socket?.unref();
    }

    /**
     * Never rejects, so an answer can lie unread until its turn.
     * @param {number} type @param {string} name @param {Message} message @param {Options} options
     * @returns {Promise<Message|CoppiceError>}
     */
    ask(type, name, message, options) {
        const body = encode(message), target = encode(name), key = encode(options.key ?? NOTHING);
        if (body.length > MAX_BODY || target.length > MAX_NAME || key.length > MAX_KEY) {
            const limits = 'a message may have 16MB, a key 65535 bytes, and a name 1024';
            return Promise.resolve(new CoppiceError('invalid', `it is too large: ${limits}`));
        }
        if (this.breakage) return Promise.resolve(this.breakage);
        const id = ++this.#lastId, isText = typeof message === 'string';
        if (this.#unsent.push(frame(type, id, body, target, key)) === 1)
            process.nextTick(() => this.#flush());
        if (this.#open.size === 0) this.#socket?.ref();
        return new Promise(resolve => this.#open.set(id, answer => {
            resolve(isText && Buffer.isBuffer(answer) ? answer.toString() : answer);
        }));
    }

    /**
     * Closes the connection, which withdraws its calls, if the answer is late.
     * @template T @param {Promise<T>} answer @param {number|undefined} timeout
     */
    within(answer, timeout) {
        if (timeout === undefined) return answer;
        const late = () =>
            this.close(new CoppiceError('deadline', `no answer within ${timeout} ms`));
        const timer = setTimeout(late, Math.min(timeout, 2 ** 31 - 1));
        return answer.finally(() => clearTimeout(timer));
    }

    close(breakage = new CoppiceError('connection', 'the connection was closed')) {
        this.breakage ??= breakage;
        this.#socket?.destroy();
        for (const id of this.#open.keys()) this.#conclude(id, this.breakage);
    }
}

class Client {
    #tree;
    /**
     * One for each name, so that a full mailbox holds up no other.
     * @type {Map<string, Connection>}
     */
    #shared = new Map();

    /** @param {{config?: string, socket?: string}} tree */
    constructor(tree = {}) {
        this.#tree = tree;
    }

    /** @param {string} name @param {Message} message @param {Options} options */
    call(name, message, options = {}) {
        return this.#ask(CALL, name, message, options);
    }

    /** @param {string} name @param {Message} message @param {Options} options */
    async cast(name, message, options = {}) {
        await this.#ask(CAST, name, message, options);
    }

    /**
     * @param {string} name @param {Iterable<Message>|AsyncIterable<Message>} messages
     * @param {Options & {inFlight?: number, returnErrors?: boolean}} options
     */
    async * map(name, messages, options = {}) {
        const {inFlight = 1024, returnErrors = false, timeout} = options;
        if (typeof messages === 'string' || !(inFlight >= 1))
            throw new TypeError('map takes a collection of messages, and an inFlight of 1 or more');
        const connection = new Connection(this.#tree);
        /** @type {Promise<Message|CoppiceError>[]} */
        const answers = [];
        let hasEnded = false, onRoom = () => {}, onMore = () => {};
        // It runs beside the loop below, so a reply never waits for the next message.
        const feeding = (async () => {
            for await (const message of messages) {
                if (hasEnded) break;
                answers.push(connection.ask(CALL, name, message, options));
                onMore();
                if (answers.length >= inFlight) await new Promise(go => onRoom = () => go(null));
            }
        })();
        const end = () => {
            hasEnded = true;
            onMore();
            onRoom();
        };
        feeding.then(end, end);
        try {
            while (answers.length > 0 || !hasEnded) {
                if (answers.length === 0) {
                    await new Promise(go => onMore = () => go(null));
                    continue;
                }
                const answer = await connection.within(answers[0], timeout);
                answers.shift();
                onRoom();
                if (answer instanceof CoppiceError &&
                    (!returnErrors || answer === connection.breakage))
                    throw answer;
                yield answer;
            }
            await feeding;
        } finally {
            end();
            connection.close();
        }
    }

    /**
     * @param {number} type @param {string} name @param {Message} message @param {Options} options
     */
    async #ask(type, name, message, options) {
        const isAlone = options.timeout !== undefined;
        let connection = isAlone ? undefined : this.#shared.get(name);
        if (!connection || connection.breakage) connection = new Connection(this.#tree);
        if (!isAlone) this.#shared.set(name, connection);
        try {
            const asked = connection.ask(type, name, message, options);
            const answer = await connection.within(asked, options.timeout);
            if (answer instanceof CoppiceError) throw answer;
            return answer;
        } finally {
            if (isAlone) connection.close();
        }
    }
}

const defaultClient = new Client();
exports.Client = Client;
exports.CoppiceError = CoppiceError;
exports.call = defaultClient.call.bind(defaultClient);
exports.cast = defaultClient.cast.bind(defaultClient);
exports.map = defaultClient.map.bind(defaultClient);

// ---- Workers ----

const MAX_TRACE = 64 << 10; // characters
const utf8 = new util.TextDecoder('utf-8', {fatal: true, ignoreBOM: true});

/** @param {string} reference @returns {Promise<(message: string) => unknown>} */
async function load(reference) {
    const colon = reference.lastIndexOf(':');
    const file = path.resolve(reference.slice(0, colon)), name = reference.slice(colon + 1);
    const loaded = await import(url.pathToFileURL(file).href);
    // All that a CommonJS file exports is in `default`.
    for (let holder of [loaded, loaded.default]) {
        const parts = name.split('.'), last = parts.pop() ?? '';
        for (const part of parts) holder = holder?.[part];
        if (typeof holder?.[last] === 'function') return holder[last].bind(holder);
    }
    throw `${file} exports no function named ${name}`;
}

/**
 * JSON.stringify alone would make `{}` of a Map, a Promise and the like.
 * @param {string} _ @param {unknown} value
 */
function withContents(_, value) {
    if (value instanceof Set) return [...value];
    if (value instanceof Map) {
        if ([...value.keys()].some(key => Object(key) === key))
            throw new TypeError('the result has a Map whose keys are objects, and JSON has none');
        return Object.fromEntries(value);
    }
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
    const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
    if (kind !== 'Object' && Object.keys(value).length === 0)
        throw new TypeError(`the result has a value that JSON cannot hold: ${kind}`);
    return value;
}

/** @param {number} id @param {unknown} result */
function reply(id, result) {
    if (result instanceof ArrayBuffer) result = new Uint8Array(result);
    const isRaw = typeof result === 'string' || result instanceof Uint8Array;
    const body = encode(
        isRaw ? /** @type {Message} */ (result) : JSON.stringify(result ?? null, withContents));
    if (body.length > MAX_BODY) throw new RangeError('the reply is larger than 16MB');
    return frame(REPLY, id, body);
}

/**
 * Logs it without the frames of this file and of Node.
 * @param {unknown} error
 */
function logError(error) {
    const whole = typeof error === 'string' ? error : util.inspect(error);
    const text = whole.replace(/\n +at [^\n]*(\[eval\]|[( ]node:\w)[^\n{]*/g, '');
    process.stderr.write(text + '\n');
    return text.slice(0, MAX_TRACE);
}

/** @param {Buffer} body */
function decode(body) {
    const text = attempt(() => utf8.decode(body));
    if (text === undefined) throw 'the message is not UTF-8, so it cannot be given as a string';
    return text;
}

/** @param {string} reference */
async function carry(reference) {
    const channel = new net.Socket({fd: Number(process.env.COPPICE_CHANNEL_FD)});
    delete process.env.COPPICE_CHANNEL_FD;
    channel.on('end', () => process.exit());
    const work = await load(reference).catch(error => {
        // Node says where a syntax error is only if nothing catches it.
        if (error instanceof SyntaxError) throw error;
        logError(error);
        process.exit(1);
    });
    readFrames(channel, (type, id, _, body) => {
        if (type !== DELIVERY) return;
        const succeed = (/** @type {unknown} */ result) => channel.write(reply(id, result));
        const fail = (/** @type {unknown} */ error) =>
            channel.write(frame(FAILURE, id, encode(logError(error))));
        try {
            const result = /** @type {any} */ (work(decode(body)));
            if (typeof result?.then === 'function')
                Promise.resolve(result).then(succeed).catch(fail);
            else
                succeed(result);
        } catch (error) {
            fail(error);
        }
    });
    channel.write(frame(READY, 0));
}

if (process.env.COPPICE_CARRIER) {
    delete process.env.COPPICE_CARRIER;
    carry(process.argv[1]);
}
