// Requests to the box, and who makes them.

import { parsed } from './format.js';

/** @typedef {{name: string, display_name?: string, description?: string, icon?: string, model?: string, prompts?: string[]}} Card */

/** The box pings every 15 s, so a stream this silent is dead, as after a phone's sleep. */
const SILENCE_MS = 35_000;

export const me = {
  /** Unlike the name, it is never given to anyone else. */
  account: '',
  name: '',
  role: '',
  base_path: '',
  identity: '',
  version: '',
  restore_incomplete: false,
  has_watches: false,
  card: /** @type {Card} */ ({ name: '' }),
  agents: /** @type {{name: string, description?: string}[]} */ ([]),
};

export async function loadMe() {
  const signal = AbortSignal.timeout(SILENCE_MS);
  const get = (/** @type {string} */ path) => api('GET', path, undefined, signal);
  const account = await get('/api/me');
  const [card, { agents }] = await Promise.all([get(`${account.base_path}/card?tools=none`), get('/agents')]);
  Object.assign(me, account, { card, agents });
}

export const agentName = () => me.card.display_name ?? me.card.name;

/** Its status is 0 when the box was not reached. */
export class Refusal extends Error {
  constructor(status = 0, message = 'the box cannot be reached', headers = new Headers()) {
    super(message);
    this.status = status;
    this.headers = headers;
  }
}

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof Refusal ? error.status : undefined);

/** Aborts a request once nothing has been heard of it for long. @param {AbortController} controller @returns {() => void} Says that something was. */
export function watchdog(controller) {
  let timer = 0;
  const heard = () => {
    clearTimeout(timer);
    timer = setTimeout(() => controller.abort(new Refusal()), SILENCE_MS);
  };
  controller.signal.addEventListener('abort', () => clearTimeout(timer));
  heard();
  return heard;
}

/** Tabs share a login, which may have become another user's. The box refuses a request that names the wrong one. @returns {Record<string, string>} */
const sender = () => (me.account ? { 'bothy-account': me.account } : {});

/** @param {Error} error @returns {never} */
function unreached(error) {
  throw error.name === 'AbortError' ? error : new Refusal();
}

/** A path with no leading slash is under the base path. @param {string} path */
const resolve = (path) => (path.startsWith('/') ? path : `${me.base_path}/${path}`);

/** @param {Response} response */
async function accepted(response) {
  const { ok, status, headers } = response;
  if (ok) return response;
  if (status === 401 && me.name && headers.has('www-authenticate')) dispatchEvent(new Event('signedout'));
  const text = await response.text().catch(unreached);
  throw new Refusal(status, parsed(text)?.error ?? (text || `the box answered ${status}`), headers);
}

/** @param {string} method @param {string} path @param {unknown} [content] A blob, or JSON. @param {AbortSignal} [signal] */
export async function request(method, path, content, signal) {
  const body =
    content === undefined || content instanceof Blob
      ? content
      : new Blob([JSON.stringify(content)], { type: 'application/json' });
  return accepted(await fetch(resolve(path), { method, body, signal, headers: sender() }).catch(unreached));
}

/** As `request`, for JSON. @param {Parameters<typeof request>} args @returns {Promise<any>} */
export const api = async (...args) => parsed(await (await request(...args)).text().catch(unreached));

/**
 * Sends a body that may be large. `fetch` cannot report an upload's progress.
 * @param {string} method @param {string} path @param {Blob} body
 * @param {{headers?: Record<string, string>, progress?: (share: number) => void, signal?: AbortSignal}} options
 * @returns {Promise<Response>}
 */
export function upload(method, path, body, { headers = {}, progress, signal }) {
  return new Promise((respond, fail) => {
    signal?.throwIfAborted();
    const xhr = new XMLHttpRequest();
    let taken = 0;
    const stream = new ReadableStream({
      start(out) {
        xhr.onprogress = () => {
          out.enqueue(new TextEncoder().encode(xhr.responseText.slice(taken)));
          taken = xhr.responseText.length;
        };
        xhr.onload = () => out.close();
        xhr.onerror = xhr.onabort = () =>
          [fail, out.error.bind(out)].forEach((tell) => tell(signal?.reason ?? new Refusal()));
      },
    });
    xhr.onreadystatechange = () => {
      if (xhr.readyState !== xhr.HEADERS_RECEIVED) return;
      const challenge = xhr.getResponseHeader('www-authenticate');
      const head = { status: xhr.status, headers: challenge ? { 'www-authenticate': challenge } : undefined };
      respond(accepted(new Response(xhr.status === 204 ? null : stream, head)));
    };
    xhr.upload.onprogress = ({ loaded, total }) => progress?.(loaded / total);
    xhr.open(method, resolve(path));
    for (const [name, value] of Object.entries({ ...sender(), ...headers })) xhr.setRequestHeader(name, value);
    signal?.addEventListener('abort', () => xhr.abort());
    xhr.send(body);
  });
}

/** The JSON of server-sent events, as they arrive together. A ping gives an empty list. @param {Response} response */
export async function* events(response) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let piece; !(piece = await reader.read().catch(unreached)).done;) {
    const lines = piece.value.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    yield lines.filter((line) => line.startsWith('data: {')).map((line) => parsed(line.slice(6)));
  }
}

/** The box’s own words for these are meant for programs. @type {Record<number, string>} */
const THREAD_REFUSALS = {
  404: 'There is no such chat; it may have been deleted.',
  409: 'This chat is already running a turn, perhaps from another device. Wait for it, or stop it.',
  412: 'This chat changed on another device just now, so nothing was done. Read it first.',
};

/** Rethrows a refusal to change a thread, in words for a person. @param {unknown} error @returns {never} */
export function reword(error) {
  const status = statusOf(error) ?? 0;
  throw status in THREAD_REFUSALS ? new Refusal(status, THREAD_REFUSALS[status]) : error;
}
