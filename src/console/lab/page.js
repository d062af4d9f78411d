// The Lab page: alarms, a live tile for each watch, the jobs and the channels.

import { api, me } from '../app/api.js';
import { button, fill, h, iconButton, keyedList, notice } from '../app/dom.js';
import { explain, moment, sentence } from '../app/format.js';
import { confirm, menu, toast } from '../app/overlays.js';
import { item, named, panel } from '../app/panel.js';
import { anyOf, read, Resource } from '../app/store.js';
import { alarmList } from './alarms.js';
import { mayChange, pathOf } from './data.js';
import { editChannel, editJob, editWatch } from './forms.js';
import { showReport } from './report.js';
import { liveWatches, tiles } from './tiles.js';
import { showWatch } from './watch-page.js';

/** @import { Page } from '../app/shell.js' */
/** @import { Channel, Job } from './data.js' */

/** @param {Job} job */
function jobRow(job) {
  const { name, paused, last, upcoming, locked } = job;
  const post = (/** @type {string} */ action) => api('POST', `${pathOf('jobs', name)}/${action}`);
  const run = () => confirm(`Run ${name} now?`, job.about ?? '', 'Run', () => post('run'));
  const remove = () =>
    confirm(`Delete ${name}?`, 'It will not run again.', 'Delete', () => api('DELETE', pathOf('jobs', name)));
  const details = [
    job.about ?? job.schedule,
    !paused && (upcoming.length ? `Next: ${upcoming[0]}` : 'It will not run again'),
    last && `Last: ${last.state}, ${moment(last.time)}`,
  ];
  const more = iconButton('more', `Actions for ${name}`, (anchor) =>
    menu(anchor, [
      ['tool', 'Run now', run],
      !paused && ['stop', 'Pause', () => post('pause')],
      !locked && ['edit', 'Edit', () => editJob(job)],
      !locked && ['trash', 'Delete', remove],
    ]),
  );
  return item(
    named(name, paused ? 'paused' : locked && 'in the YAML'),
    details.filter(Boolean).join(' · '),
    ...(mayChange() ? [paused && button('Resume', () => post('resume')), more] : []),
  );
}

/** @param {Channel} channel */
function channelRow(channel) {
  const { name, type, waiting, error, locked } = channel;
  const test = () =>
    api('POST', `${pathOf('notify', name)}/test`).then(() => toast('The server took the test message.'));
  const remove = () =>
    confirm(`Delete ${name}?`, 'Messages that wait for it are dropped.', 'Delete', () =>
      api('DELETE', pathOf('notify', name)),
    );
  const more = iconButton('more', `Actions for ${name}`, (anchor) =>
    menu(anchor, [
      ['edit', 'Edit', () => editChannel(channel)],
      ['trash', 'Delete', remove],
    ]),
  );
  const details = [type, waiting > 0 && `${waiting} waiting`, error && `Cannot deliver: ${error}`];
  return item(
    named(name, locked && 'in the YAML'),
    h('span', error ? 'failing' : '', details.filter(Boolean).join(' · ')),
    ...(me.role === 'owner' ? [button('Test', test), !locked && more] : []),
  );
}

/**
 * A list that follows the box.
 * @template T @param {Resource<T[]>} resource @param {(value: T) => Element} row @param {Element} ifEmpty
 */
function liveList(resource, row, ifEmpty) {
  const [list, other] = [h('ul', 'items'), h('div')];
  const show = keyedList(list);
  resource.subscribe(() => {
    const { value = [], error } = resource;
    show(value.map((one) => [JSON.stringify(one), () => row(one)]));
    list.hidden = !value.length;
    fill(other, error ? notice('bad', explain(error)) : !value.length && ifEmpty);
  });
  resource.refresh();
  return [other, list];
}

/** @param {Page} page */
async function showOverview({ body, actions, title, signal }) {
  title('Lab');
  fill(
    actions,
    h('a', { class: 'button quiet', href: '#/lab/.report' }, 'Report'),
    mayChange() && button('Add a watch', () => editWatch()),
  );
  const watches = liveWatches(signal);
  /** @type {Resource<Job[]>} */
  const jobs = new Resource(async () => (await read('/api/jobs')).jobs, anyOf('jobs'), signal);
  /** @type {Resource<Channel[]>} */
  const channels = new Resource(async () => (await read('/api/notify')).channels, anyOf('channels'), signal);
  const noChannel = `there is no channel, so alarms show only here${me.role === 'owner' ? '' : '. An owner can add one'}`;
  const addChannel = me.role === 'owner' && button('Add a channel', () => editChannel());
  body.append(
    h(
      'div',
      { class: 'panels stack lab', tabindex: 0 },
      alarmList(signal),
      tiles(watches, signal),
      panel(
        ['Jobs', '', mayChange() && button('Add a job', () => editJob())],
        ...liveList(jobs, jobRow, h('small', '', 'There are none.')),
      ),
      panel(['Notifications', '', addChannel], ...liveList(channels, channelRow, notice('warn', sentence(noChannel)))),
    ),
  );
  await watches.refresh();
}

/** @param {Page} page @param {string} argument A watch's name; none can begin with a dot. */
export function showLab(page, argument) {
  if (argument === '.report') return showReport(page);
  return argument ? showWatch(page, argument) : showOverview(page);
}
