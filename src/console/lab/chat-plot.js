// The plot that the agent's `watch_read` shows in a chat.

import { fill, h, notice } from '../app/dom.js';
import { explain } from '../app/format.js';
import { read } from '../app/store.js';
import { Chart } from './chart.js';
import { pathOf } from './data.js';
import { watchData } from './plot.js';

/** @param {Element} place @param {{watch: string, from: string, to: string}} asked */
export async function showPlot(place, { watch: name, from, to }) {
  try {
    const watch = await read(pathOf('watches', name));
    const chart = new Chart(watch.label);
    chart.show(await watchData(watch)({ from: Date.parse(from), to: Date.parse(to) }, 400));
    fill(place, h('figure', 'chat-plot', h('a', { href: `#/lab/${watch.name}` }, watch.label), chart.element));
  } catch (error) {
    fill(place, notice('warn', `No plot. ${explain(error)}`));
  }
}
