// Node's own idle threads, and a worker that sleeps in Atomics.wait. See contend.h.
const crypto = require('crypto');
const { Worker, isMainThread } = require('worker_threads');

function idleOnAtomic() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
}

if (isMainThread) {
  setInterval(() => crypto.randomBytes(16, () => {}), 20);
  new Worker(__filename).on('online', () => console.log('ready'));
  process.stdin.on('end', () => process.exit(0)).resume();
} else {
  for (;;) idleOnAtomic();
}
