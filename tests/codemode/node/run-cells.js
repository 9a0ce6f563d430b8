// Runs cells in Node, one after another, each until Node has nothing left to do.
// Lines of JSON go both ways: a cell comes in, each call goes out and is answered, and the ending goes out.
const fs = require("node:fs");
const { format } = require("node:util");

const AsyncFunction = (async () => {}).constructor;
const write = (message) => fs.writeSync(1, `${JSON.stringify(message)}\n`);

function read() {
  const buffer = Buffer.alloc(1 << 20);
  let length = 0;
  do {
    const count = fs.readSync(0, buffer, length, buffer.length - length);
    if (!count) process.exit();
    length += count;
  } while (buffer[length - 1] !== 10);
  return JSON.parse(buffer.toString("utf8", 0, length));
}

const call = (name) => async (input = {}) => {
  write({ call: [name, input] });
  const { value, error } = read();
  await new Promise((resolve) => setTimeout(resolve, 1));
  if (error) throw new Error(error);
  return value;
};

let ending;
const fail = (error) => (ending.error ??= String(error));
process.on("uncaughtException", fail);

async function runNext() {
  const lines = [];
  const stored = new Map();
  const log = (...values) => void lines.push(format(...values));
  const globals = {
    tools: new Proxy({}, { get: (_, name) => call(name) }),
    console: { log, info: log, warn: log, error: log, debug: log },
    store: (key, value) => void stored.set(key, JSON.stringify(value)),
    load: (key) => stored.get(key) && JSON.parse(stored.get(key)),
  };
  ending = { lines };
  try {
    const value = await new AsyncFunction(...Object.keys(globals), read())(...Object.values(globals));
    ending.json = JSON.stringify(value);
  } catch (error) {
    fail(error);
  }
}

process.on("beforeExit", () => {
  if (ending) write({ ending });
  setImmediate(runNext);
});
