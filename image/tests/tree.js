// Reads a flattened device tree, and follows what its nodes depend on.

import { readFileSync } from 'node:fs';

const [BEGIN_NODE, END_NODE, PROPERTY, END] = [1, 2, 3, 9];
/** Properties that refer to other nodes. Where arguments follow each reference, its target's property that counts them. */
const REFERENCES = [
  [/^clocks$/, '#clock-cells'],
  [/^resets$/, '#reset-cells'],
  [/^power-domains$/, '#power-domain-cells'],
  [/^phys$/, '#phy-cells'],
  [/^dmas$/, '#dma-cells'],
  [/^mboxes$/, '#mbox-cells'],
  [/^thermal-sensors$/, '#thermal-sensor-cells'],
  [/(^|-)gpios?$/, '#gpio-cells'],
  [/-supply$|^pinctrl-\d+$|^(interrupt-parent|msi-parent|mmc-pwrseq|phy-handle|firmware)$/],
];

class Node {
  properties = new Map();

  constructor(name, parent) {
    Object.assign(this, { name, parent, path: parent?.parent ? `${parent.path}/${name}` : `/${name}` });
  }

  strings(name) {
    return this.properties.get(name)?.toString().split('\0').slice(0, -1) ?? [];
  }

  cells(name) {
    const bytes = this.properties.get(name) ?? [];
    return Array.from({ length: bytes.length / 4 }, (_, index) => bytes.readUInt32BE(index * 4));
  }

  get isEnabled() {
    return this.strings('status')[0] !== 'disabled' && (this.parent?.isEnabled ?? true);
  }
}

export class Tree {
  nodes = [];

  constructor(path) {
    const bytes = readFileSync(path);
    const text = (at) => bytes.toString('latin1', at, bytes.indexOf(0, at));
    for (let at = bytes.readUInt32BE(8), node; bytes.readUInt32BE(at) !== END; at = (at + 3) & ~3) {
      const token = bytes.readUInt32BE(at);
      at += 4;
      if (token === BEGIN_NODE) {
        this.nodes.push((node = new Node(text(at), node)));
        at += node.name.length + 1;
      } else if (token === PROPERTY) {
        const end = at + 8 + bytes.readUInt32BE(at);
        node.properties.set(text(bytes.readUInt32BE(12) + bytes.readUInt32BE(at + 4)), bytes.subarray(at + 8, end));
        at = end;
      } else if (token === END_NODE) {
        node = node.parent;
      }
    }
  }

  at(path) {
    return this.nodes.find((node) => node.path === path);
  }

  alias(name) {
    return this.at(this.at('/aliases').strings(name)[0]);
  }

  enabled(pattern) {
    return this.nodes.filter((node) => node.isEnabled && pattern.test(node.path));
  }

  /** These nodes, and all that they need, at any remove. */
  withSuppliers(nodes) {
    const found = new Set(nodes);
    for (const node of found) {
      if (node.parent) found.add(node.parent);
      for (const name of node.properties.keys()) {
        const reference = REFERENCES.find(([pattern]) => pattern.test(name));
        for (const cells = reference ? node.cells(name) : []; cells.length > 0; ) {
          const handle = cells.shift();
          const supplier = this.nodes.find((other) => other.cells('phandle')[0] === handle);
          cells.splice(0, supplier.cells(reference[1])[0] ?? 0);
          // The clock controller lists the display ports among its sources, and does without them.
          if (!supplier.name.startsWith('dsi@')) found.add(supplier);
        }
      }
    }
    return [...found];
  }
}
