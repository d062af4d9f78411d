// One rule for every button: it has one action in flight, and it ignores a tap just after it has
// appeared, since that tap was meant for whatever stood there before.

/** The usual limit of a double click, and less than it takes to read a question. */
const SETTLE_MS = 500;

/** The buttons that have just appeared, with their timers. @type {WeakMap<Element, number>} */
const unsettled = new WeakMap();
/** @type {WeakSet<Element>} */
const working = new WeakSet();

/** `aria-disabled` keeps the focus where it is, which `disabled` would not. @param {Element} button */
function mark(button) {
  if (unsettled.has(button) || working.has(button)) button.setAttribute('aria-disabled', 'true');
  else button.removeAttribute('aria-disabled');
}

/** @param {Element} button */
function settle(button) {
  clearTimeout(unsettled.get(button));
  unsettled.delete(button);
  mark(button);
}

/** Has these buttons ignore taps for a moment, as when they have moved. @param {Element} within */
export function unsettle(within) {
  for (const button of within.matches('button') ? [within] : within.querySelectorAll('button')) {
    clearTimeout(unsettled.get(button));
    unsettled.set(button, setTimeout(settle, SETTLE_MS, button));
    mark(button);
  }
}

/** Makes a change, and unsettles the buttons that it moved. @param {Element} within @param {() => unknown} change */
export function unsettleMoved(within, change) {
  const top = (/** @type {Element} */ button) => button.getBoundingClientRect().top;
  const before = new Map([...within.querySelectorAll('button')].map((button) => [button, top(button)]));
  change();
  for (const [button, was] of before) if (top(button) !== was) unsettle(button);
}

/**
 * Keeps a button busy until `work` is over. Those in one `.choices` wait for each other.
 * @param {Element} button @param {unknown} work
 */
export async function occupy(button, work) {
  if (!(work instanceof Promise)) return;
  const group = [...(button.closest('.choices')?.querySelectorAll('button') ?? [button])];
  group.forEach((one) => (working.add(one), mark(one)));
  button.setAttribute('aria-busy', 'true');
  try {
    await work;
  } finally {
    button.removeAttribute('aria-busy');
    group.forEach((one) => (working.delete(one), mark(one)));
  }
}

/** Applies the rule to all that the document will hold. */
export function guardButtons() {
  new MutationObserver((changes) => {
    for (const { type, target, addedNodes, oldValue } of changes) {
      const shown = type === 'childList' ? addedNodes : oldValue === null ? [] : [target];
      for (const node of shown) if (node instanceof HTMLElement && !node.hidden) unsettle(node);
    }
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ['hidden'], attributeOldValue: true });
  /** @param {MouseEvent} event */
  const refuse = (event) => {
    const button = event.target instanceof Element && event.target.closest('button');
    if (!button || !(button.hasAttribute('aria-disabled') || event.detail > 1)) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener('click', refuse, { capture: true });
  // Whoever types in a form has seen it.
  addEventListener('input', ({ target }) => {
    if (target instanceof Element) target.closest('form, .well')?.querySelectorAll('.primary').forEach(settle);
  });
}
