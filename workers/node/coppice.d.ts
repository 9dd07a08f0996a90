export type Message = string|Uint8Array;
/** Text for text, and bytes (a Buffer) for bytes. */
export type Reply<M extends Message> = M extends string ? string : Uint8Array;

export interface Options {
    /** For `routing = consistent_hash`. */
    key?: Message;
    /** Milliseconds to wait for an answer. Past them, a call that has not begun is withdrawn. */
    timeout?: number;
}

export interface MapOptions extends Options {
    /** Messages that are taken ahead of the replies; 1,024 by default. */
    inFlight?: number;
    /** Yield a failure in its turn. By default it is thrown, which withdraws the rest. */
    returnErrors?: boolean;
}

/** A message failed. */
export class CoppiceError extends Error {
    constructor(fault: string, reason: string);
    /** One of docs/messages.md, or "connection" or "deadline". */
    fault: string;
}

/** Talks to one tree: by default that of $COPPICE_SOCKET, ./coppice.ini or /etc/coppice. */
export class Client {
    constructor(tree?: {config?: string, socket?: string});
    call<M extends Message>(name: string, message: M, options?: Options): Promise<Reply<M>>;
    /** Resolves once Coppice has accepted the message, and does not wait for its reply. */
    cast(name: string, message: Message, options?: Options): Promise<void>;
    /** Yields the replies in order. */
    map<M extends Message>(
        name: string, messages: Iterable<M>|AsyncIterable<M>,
        options?: MapOptions&{returnErrors?: false}): AsyncGenerator<Reply<M>>;
    map<M extends Message>(
        name: string, messages: Iterable<M>|AsyncIterable<M>,
        options: MapOptions): AsyncGenerator<Reply<M>|CoppiceError>;
}

export const call: Client['call'];
export const cast: Client['cast'];
export const map: Client['map'];
