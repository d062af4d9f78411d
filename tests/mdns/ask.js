// Prints the records that answer one mDNS question within a second. Run it in a test's own network namespace.

import mdns from 'multicast-dns';

const [name, type] = process.argv.slice(2);
const records = [];
const client = mdns();
client.on('response', ({ answers, additionals }) => records.push(...answers, ...additionals));
client.query(name, type);
setTimeout(() => {
  console.log(JSON.stringify(records));
  client.destroy();
}, 1000);
