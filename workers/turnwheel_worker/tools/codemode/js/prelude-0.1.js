// A cell's globals. This evaluates to the one function that the host calls: with a message, to
// deliver it, and with none, for a report. A cell that tampers with built-ins can break this code,
// and so itself; the host checks every report.
(limits) => {
  "use strict";
  const { parse, stringify } = JSON;
  const { Error, Promise, RangeError, String, TypeError, encodeURIComponent, unescape } = globalThis;
  const evaluate = eval;

  let now = 0;
  let outcome; // "returned" or "threw", once the body has ended
  let ending; // the returned value as JSON, or what was thrown as text
  let records = ""; // the next report's lines: pairs of a JSON name and a JSON value

  // JSON

  const ESCAPES = /\\(?:\\|ud[89a-f][0-9a-f]{2})/g;
  const byteLength = (text) => unescape(encodeURIComponent(text)).length;

  // JSON.stringify escapes lone surrogates, which UTF-8 cannot carry.
  function toJson(value, replacer) {
    const text = stringify(value, replacer);
    if (!text?.includes("\\ud")) return text;
    return text.replace(ESCAPES, (escape) => (escape.length > 2 ? "\ufffd" : escape));
  }

  function requireJson(value, what) {
    const text = toJson(value);
    if (text === undefined) throw new TypeError(`${what} must be JSON data`);
    // JSON makes an empty object of these, and their contents would be lost unnoticed.
    const refuseOpaque = (_key, part) => {
      if (part instanceof Promise) throw new TypeError(`${what} holds a Promise: await it first`);
      if (part instanceof Map || part instanceof Set) {
        throw new TypeError(`${what} holds a Map or a Set: make it an array or an object`);
      }
      return part;
    };
    if (text.includes("{}")) stringify(value, refuseOpaque);
    return text;
  }

  // `Promise.any` gives its error no message.
  const describeError = (error) =>
    error instanceof AggregateError ? `${error} ${stringify(error.errors.map(String))}` : String(error);

  // Output keeps what JSON would drop or refuse.
  function readable(_key, value) {
    if (value instanceof Error) return describeError(value);
    if (typeof value === "bigint" || value instanceof RegExp) return String(value);
    if (typeof value !== "object") return value;
    if (value instanceof Map || value instanceof Set) return [...value];
    return value instanceof Promise ? "[a Promise: await it first]" : value;
  }

  function show(value) {
    if (value instanceof Error) return describeError(value);
    if (typeof value !== "object") return String(value);
    try {
      return toJson(value, readable);
    } catch (error) {
      return `[${error}]`;
    }
  }

  // Console output lies at a fixed address, where the host can read it even after stopping the cell.
  // The host finds it by the marker, which the first output overwrites.
  const buffer = new ArrayBuffer(4 + 2 * limits.outputChars);
  const written = new Uint32Array(buffer, 0, 1);
  const output = new Uint16Array(buffer, 4);
  [...limits.marker].forEach((character, i) => (output[i] = character.charCodeAt(0)));

  function log(...values) {
    const start = written[0];
    if (start > limits.outputChars) return;
    const line = `${values.map(show).join(" ")}\n`;
    const room = limits.outputChars - start;
    for (let i = 0; i < line.length && i < room; i++) output[start + i] = line.charCodeAt(i);
    written[0] += line.length;
  }

  // Tools

  class ToolError extends Error {}
  ToolError.prototype.name = "ToolError";

  const waiting = { __proto__: null };
  let calls = 0;
  let groupBytes = 0;
  let completedLate = 0;

  const toolNamed = (name) => (input = {}) =>
    new Promise((resolve, reject) => {
      if (calls >= limits.calls) throw new ToolError(`A cell may make at most ${limits.calls} tool calls.`);
      if (name.length > limits.nameChars) throw new ToolError("No tool has a name that long.");
      const text = requireJson(input, "A tool's input");
      const bytes = groupBytes + (text.length > limits.groupBytes ? text.length : byteLength(text));
      if (bytes > limits.groupBytes) {
        throw new ToolError(`The inputs of calls made together may total ${limits.groupBytes} bytes.`);
      }
      // Made now, so that its stack names the line of the call.
      const error = new ToolError();
      records += `\n${toJson(name)}\n${text}`;
      groupBytes = bytes;
      waiting[++calls] = { name, resolve, reject, error };
    });

  function toolbox(names) {
    const known = { __proto__: null };
    for (const name of names) known[name] = toolNamed(name);
    // `await` and JSON.stringify probe for these two, which must not become calls.
    const callable = (name) => typeof name === "string" && name !== "then" && name !== "toJSON";
    const get = (_, name) => known[name] ?? {}[name] ?? (callable(name) ? toolNamed(name) : undefined);
    return new Proxy(known, { get });
  }

  // Timers, with the next one due last

  const timers = [];
  let lastTimerId = 0;

  function setTimeout(callback, delay, ...args) {
    if (typeof callback !== "function") throw new TypeError("setTimeout needs a function");
    const due = now + Math.min(Math.max(Math.ceil(delay) || 0, 0), 2 ** 31 - 1);
    if (timers.length >= limits.timers) throw new RangeError(`At most ${limits.timers} timers may wait`);
    let low = 0;
    for (let high = timers.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (timers[middle].due > due) low = middle + 1;
      else high = middle;
    }
    timers.splice(low, 0, { id: ++lastTimerId, due, callback, args });
    return lastTimerId;
  }

  function clearTimeout(id) {
    const position = timers.findIndex((timer) => timer.id === id);
    if (position >= 0) timers.splice(position, 1);
  }

  // The session's store

  const stored = { __proto__: null };
  const changed = { __proto__: null };
  let storedBytes = 0;

  const footprint = (key, text) => (text === undefined ? 0 : byteLength(key + text));

  function checkedKey(key) {
    if (typeof key !== "string" || !key.isWellFormed()) throw new TypeError("A store key must be a string");
    return key;
  }

  function store(key, value) {
    const text = value === undefined ? undefined : requireJson(value, "A stored value");
    const bytes = storedBytes + footprint(checkedKey(key), text) - footprint(key, stored[key]);
    if (bytes > limits.storeBytes) {
      throw new RangeError(`The store holds ${limits.storeBytes} bytes; store(key, undefined) makes room`);
    }
    if (text !== stored[key]) changed[key] = true;
    stored[key] = text;
    storedBytes = bytes;
  }

  function load(key) {
    const text = stored[checkedKey(key)];
    return text === undefined ? undefined : parse(text);
  }

  // Time and chance, the same in every replay

  function pinClock() {
    const began = now;
    const NativeDate = Date;
    NativeDate.now = () => now;
    globalThis.Date = NativeDate.prototype.constructor = new Proxy(NativeDate, {
      apply: () => new NativeDate(now).toString(),
      construct: (_, args, target) => Reflect.construct(NativeDate, args.length ? args : [now], target),
    });
    globalThis.performance = { timeOrigin: began, now: () => now - began };
  }

  // The sfc32 generator.
  function seedRandom([a, b, c, counter]) {
    function next() {
      const sum = (a + b + counter) | 0;
      counter = (counter + 1) | 0;
      a = b ^ (b >>> 9);
      b = (c + (c << 3)) | 0;
      c = (((c << 21) | (c >>> 11)) + sum) | 0;
      return sum;
    }
    Math.random = () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
  }

  // These would show when garbage was collected, which another engine does differently.
  delete globalThis.WeakRef;
  delete globalThis.FinalizationRegistry;

  // The body

  function end(how, text) {
    if (outcome) return;
    outcome = how;
    ending = text;
  }

  function fail(thrown) {
    try {
      end("threw", thrown instanceof Error ? `${show(thrown)}\0${thrown.stack}` : `Uncaught ${show(thrown)}\0`);
    } catch {
      end("threw", "Uncaught value that cannot be shown\0");
    }
  }

  async function run(code) {
    try {
      // The code starts on the first line, so that line numbers are the model's own.
      const value = await evaluate(`(async function () {${code}\n})`)();
      end("returned", toJson(value, readable) ?? "null");
    } catch (error) {
      fail(error);
    }
  }

  // QuickJS does not report an unhandled rejection, so a bare `main()` that threw would pass for a success.
  function noteLooseEnds() {
    const advice = "Await every async function, or what it returns or throws is lost.";
    if (completedLate) log(`[${completedLate} of the calls completed after the code had ended. ${advice}]`);
    else if (timers.length && ending === "null") log(`[The code ended before a timer fired. ${advice}]`);
  }

  const handlers = {
    begin({ code, seed, names, tools, entries }) {
      pinClock();
      seedRandom(seed);
      for (const [key, text] of entries) {
        stored[key] = text;
        storedBytes += footprint(key, text);
      }
      const console = { log, info: log, warn: log, error: log, debug: log, dir: log, table: log };
      Object.assign(globalThis, { tools: toolbox(names), console, setTimeout, clearTimeout, store, load });
      if (tools) globalThis.ALL_TOOLS = tools;
      run(code);
    },
    resolve({ index, value }) {
      if (outcome) completedLate++;
      waiting[index].resolve(value);
      delete waiting[index];
    },
    reject({ index, value }) {
      const { name, reject, error } = waiting[index];
      delete waiting[index];
      if (outcome) log(`tools.${name} failed after the code had ended: ${value}`);
      error.message = value;
      reject(error);
    },
    timer() {
      const { callback, args } = timers.pop();
      try {
        callback(...args);
      } catch (error) {
        fail(error);
      }
    },
    // The last report holds the ending, and then the writes. A deletion has an empty value.
    close() {
      if (outcome === "returned") noteLooseEnds();
      records = `\n"${outcome ?? "stuck"}"\n${outcome === "returned" ? ending : toJson(ending ?? "")}`;
      for (const key in changed) records += `\n${stringify(key)}\n${stored[key] ?? ""}`;
    },
  };

  let round = 0;

  return (message) => {
    if (message) {
      if (message.round !== round) groupBytes = 0;
      ({ now, round } = message);
      return handlers[message.kind](message.body);
    }
    const due = !outcome && timers.length ? timers[timers.length - 1].due : null;
    const report = `${due}${records}`;
    records = "";
    return report;
  };
}
