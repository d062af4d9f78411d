// Where a message is written. It stays here until the box has stored it.

import { occupy } from '../app/buttons.js';
import { arrange, fill, h, icon, iconButton, notice, pickFiles } from '../app/dom.js';
import { loadDraft, saveDraft } from '../app/draft.js';
import { explain } from '../app/format.js';
import { menu } from '../app/overlays.js';
import { isPassing } from '../app/store.js';
import { fileLabel } from './cards.js';
import { smallCopy } from './photo.js';

/** The box's limits, checked here so that a refusal comes before the upload. Base64 adds a third. */
const [FILES_MAX, FILE_MIB_MAX, TOTAL_MIB_MAX, MIB] = [16, 25, 46, 2 ** 20];

const isTouch = matchMedia('(pointer: coarse)').matches;

export class Composer {
  #text = h('textarea', { rows: 1, 'aria-label': 'Message', dir: 'auto' });
  #tray = h('div', 'files');
  #problem = h('div');
  #progress = h('progress', { hidden: true, 'aria-label': 'Upload' });
  #send = iconButton('up', 'Send', () => this.#submit(), 'primary');
  #stop = iconButton('stop', 'Stop', () => this.#actions.stop(), 'primary');
  /** Beside the attach button. */
  extras = h('div', 'extras');
  element = h('div', 'composer', this.#problem);
  /** @type {Map<File, Element>} */
  #files = new Map();
  /** The smaller copies of photos that are still being made. @type {Set<Promise<unknown>>} */
  #shrinking = new Set();
  #id = '';
  #session;
  #actions;
  #sending = false;
  #running = false;

  /**
   * @param {string} session
   * @param {{send: import('./conversation.js').Conversation['send'], stop: () => unknown, tool: () => unknown}} actions
   */
  constructor(session, actions) {
    this.#session = session;
    this.#actions = actions;
    const draft = loadDraft(session);
    [this.#id, this.#text.value] = [draft.id, draft.text];
    draft.files.forEach((file) => this.#files.set(file, this.#chip(file)));
    const attach = iconButton('plus', 'Attach', (anchor) =>
      isTouch
        ? menu(anchor, [
            ['camera', 'Take a photo', () => this.#pick(true)],
            ['file', 'Choose files', () => this.#pick()],
          ])
        : this.#pick(),
    );
    const bar = h(
      'div',
      'bar',
      attach,
      iconButton('tool', 'Run a tool', actions.tool),
      this.extras,
      this.#progress,
      this.#stop,
      this.#send,
    );
    this.element.append(h('div', 'well', this.#tray, this.#text, bar));
    this.#text.addEventListener('input', () => this.#edited());
    this.#text.addEventListener('keydown', (event) => {
      // Safari ends a composition before its Enter, which then has the code 229.
      if (event.key !== 'Enter' || event.shiftKey || event.isComposing || event.keyCode === 229 || isTouch) return;
      event.preventDefault();
      if (!this.#sending) occupy(this.#send, this.#submit());
    });
    this.#text.addEventListener('paste', (event) => {
      const { files = [], types = [] } = event.clipboardData ?? {};
      // Cells from a spreadsheet come as text and as a picture of it.
      if (!files.length || (types.includes('text/plain') && types.includes('text/html'))) return;
      event.preventDefault();
      this.attach([...files]);
    });
    this.#draw();
  }

  /** @param {string} name */
  address(name) {
    this.#text.placeholder = `Message ${name}`;
  }

  /** Whether the focus may be taken without cutting into anyone's typing. */
  get isIdle() {
    const typing = document.activeElement?.closest('dialog, input, textarea');
    return !typing || (typing === this.#text && !this.#text.value);
  }

  focus() {
    this.#fit();
    if (!isTouch && !document.activeElement?.closest('dialog, input')) this.#text.focus();
  }

  /** @param {import('./conversation.js').Conversation} conversation */
  update({ running, session, transcript }) {
    this.#running = running;
    this.#moveTo(session);
    // A send that seemed to fail had reached the box after all.
    if (!this.#sending && transcript.turns.some(({ id }) => id === this.#id))
      this.#clear(this.#text.value, [...this.#files.keys()]);
    this.#draw();
  }

  /** A new chat gets its id with its first message. @param {string} session */
  #moveTo(session) {
    if (session === this.#session) return;
    saveDraft(this.#session);
    this.#session = session;
    this.#save();
  }

  #save() {
    saveDraft(this.#session, { id: this.#id, text: this.#text.value, files: [...this.#files.keys()] });
  }

  #draw() {
    const hadFocus = document.activeElement === (this.#running ? this.#send : this.#stop);
    this.#stop.hidden = !this.#running;
    this.#send.hidden = this.#running;
    this.#send.disabled = !(this.#text.value.trim() || this.#files.size);
    arrange(this.#tray, [...this.#files.values()]);
    if (hadFocus) this.focus();
  }

  #fit() {
    this.#text.style.height = '';
    this.#text.style.height = `${this.#text.scrollHeight}px`;
  }

  #edited() {
    this.#id = crypto.randomUUID();
    this.#fit();
    this.#draw();
    this.#save();
  }

  /** Takes away what was sent, and leaves what was added since. @param {string} text @param {File[]} files */
  #clear(text, files) {
    if (this.#text.value.startsWith(text)) this.#text.value = this.#text.value.slice(text.length);
    files.forEach((file) => this.#files.delete(file));
    fill(this.#problem);
    this.#edited();
  }

  #pick(camera = false) {
    pickFiles(camera ? { accept: 'image/*', capture: 'environment' } : { multiple: true }, (files) =>
      this.attach(files),
    );
  }

  /** @param {File[]} files */
  attach(files) {
    fill(this.#problem);
    for (const file of files) {
      const total = [...this.#files.keys()].reduce((sum, { size }) => sum + size, file.size);
      const limit =
        (file.size > FILE_MIB_MAX * MIB && `a file may have ${FILE_MIB_MAX} MiB`) ||
        ((this.#files.size >= FILES_MAX || total > TOTAL_MIB_MAX * MIB) &&
          `a message may have ${FILES_MAX} files and ${TOTAL_MIB_MAX} MiB`);
      if (limit) this.#problem.append(notice('bad', `${file.name} was not attached: ${limit} at most.`));
      else this.#add(file);
    }
    this.#edited();
    this.focus();
  }

  /** @param {File} file */
  #add(file) {
    this.#files.set(file, this.#chip(file));
    const shrinking = smallCopy(file)
      .then((copy) => copy && this.#files.has(file) && this.attach([copy]))
      .finally(() => this.#shrinking.delete(shrinking));
    this.#shrinking.add(shrinking);
  }

  /** @param {File} file */
  #chip(file) {
    const src = /^image\/(png|jpeg|gif|webp)$/.test(file.type) && URL.createObjectURL(file);
    const preview = src ? h('img', { src, alt: '', onload: () => URL.revokeObjectURL(src) }) : icon('file');
    const remove = iconButton(
      'close',
      `Remove ${file.name}`,
      () => (this.#files.delete(file), this.#edited(), this.focus()),
    );
    return h('div', 'file', preview, fileLabel(file.name, file.size), remove);
  }

  /** Adds to the draft. @param {string} text */
  write(text) {
    this.#text.value = [this.#text.value, text].filter(Boolean).join('\n\n');
    this.#edited();
  }

  /** Sends a suggested prompt, unless there is a draft: then it joins that. @param {string} text */
  say(text) {
    const hasDraft = !this.#send.disabled;
    this.write(text);
    return hasDraft ? this.focus() : this.#submit();
  }

  async #submit() {
    if (this.#send.disabled || this.#running || this.#sending) return;
    this.#sending = true;
    if (this.#shrinking.size) await Promise.allSettled(this.#shrinking);
    const [text, files] = [this.#text.value, [...this.#files.keys()]];
    this.#progress.hidden = !files.length;
    this.#progress.value = 0;
    this.#draw();
    try {
      await this.#actions.send({ id: this.#id, text, files }, (share) => (this.#progress.value = share));
      this.#clear(text, files);
    } catch (error) {
      const advice = isPassing(error) ? '; send it again when you can' : '';
      fill(this.#problem, notice('bad', `${explain(error)} Your message is kept${advice}.`));
    }
    this.#progress.hidden = true;
    this.#sending = false;
    this.#draw();
  }
}
