// The rig for black-box tests: the real binary over real TLS, and a scripted model. See ../README.md.

export { BINARY, RUNNER, createBox, followRestart, isRunning, startBox } from './box.js';
export { PROTOCOLS, promptBody, sessionId } from './client.js';
export { PROVIDERS, startModel } from './model.js';
export { call, cutOff, delay, fail, gate, raw, reasoning, stop, streamError, usage } from './script.js';
export { atEnd, freeAddress, freePort, inScope, seededRandom, waitFor, withDeadline } from './wait.js';
