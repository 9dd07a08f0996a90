// For `function = sizes.mjs:measure`. It is async, so with `window = 16` a routee reads 16 at once.
import {readFile} from 'node:fs/promises';
import {gzipSync} from 'node:zlib';

/**
 * An object is sent as JSON.
 * @param {string} path
 */
export async function measure(path) {
    const bytes = await readFile(path);
    return {path, size: bytes.length, gzipped: gzipSync(bytes).length};
}
