// Requests to the box, and who makes them.

import { parsed } from './format.js';

/** @typedef {{name: string, display_name?: string, description?: string, icon?: string, model?: string, prompts?: string[]}} Card */

export const me = {
  name: '',
  role: '',
  base_path: '',
  identity: '',
  version: '',
  card: /** @type {Card} */ ({ name: '' }),
  agents: /** @type {{name: string, description?: string}[]} */ ([]),
};

export async function loadMe() {
  Object.assign(me, await api('GET', '/api/me'));
  [me.card, { agents: me.agents }] = await Promise.all([api('GET', 'card'), api('GET', '/agents')]);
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

/** A path with no leading slash is under the base path. @param {string} path */
const resolve = (path) => (path.startsWith('/') ? path : `${me.base_path}/${path}`);

/** @param {Response} response */
async function accepted(response) {
  const { ok, status, headers } = response;
  if (ok) return response;
  if (status === 401 && me.name && headers.has('www-authenticate')) dispatchEvent(new Event('signedout'));
  const text = await response.text();
  throw new Refusal(status, parsed(text)?.error ?? (text || `the box answered ${status}`), headers);
}

/** @param {string} method @param {string} path @param {unknown} [content] A blob, or JSON. @param {AbortSignal} [signal] */
export async function request(method, path, content, signal) {
  const body =
    content === undefined || content instanceof Blob
      ? content
      : new Blob([JSON.stringify(content)], { type: 'application/json' });
  const response = await fetch(resolve(path), { method, body, signal }).catch((error) => {
    throw error.name === 'AbortError' ? error : new Refusal();
  });
  return accepted(response);
}

/** As `request`, for JSON. @param {Parameters<typeof request>} args @returns {Promise<any>} */
export const api = async (...args) => parsed(await (await request(...args)).text());

/**
 * Sends a body that may be large. `fetch` cannot report an upload's progress.
 * @param {string} method @param {string} path @param {Blob} body
 * @param {{headers?: Record<string, string>, progress?: (share: number) => void, signal?: AbortSignal}} options
 * @returns {Promise<Response>}
 */
export function upload(method, path, body, { headers = {}, progress, signal }) {
  return new Promise((respond, fail) => {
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
      respond(accepted(new Response(xhr.status === 204 ? null : stream, { status: xhr.status })));
    };
    xhr.upload.onprogress = ({ loaded, total }) => progress?.(loaded / total);
    xhr.open(method, resolve(path));
    for (const [name, value] of Object.entries(headers)) xhr.setRequestHeader(name, value);
    signal?.addEventListener('abort', () => xhr.abort());
    xhr.send(body);
  });
}

/** The JSON of server-sent events, as they arrive together. A ping gives an empty list. @param {Response} response */
export async function* events(response) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let piece; !(piece = await reader.read()).done;) {
    const lines = piece.value.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    yield lines.filter((line) => line.startsWith('data: {')).map((line) => JSON.parse(line.slice(6)));
  }
}
