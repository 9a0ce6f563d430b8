// Timers. The host asks when the next is due, and says when to fire it.
({ limits, state }) => {
  const timers = []; // with the next one due last
  let lastId = 0;
  let firing;

  class Timeout {
    #timer;
    constructor(timer) { this.#timer = timer; }
    ref() { this.#timer.holds = true; return this; }
    unref() { this.#timer.holds = false; return this; }
    hasRef() { return this.#timer.holds; }
    refresh() { clear(this); this.#timer.cleared = false; schedule(this.#timer); return this; }
    [Symbol.toPrimitive]() { return this.#timer.id; }
    // A cell that ends with `setTimeout(...)` has returned nothing worth reading.
    toJSON() {}
  }

  function schedule(timer) {
    timer.due = state.now + timer.delay;
    let low = 0;
    for (let high = timers.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (timers[middle].due > timer.due) low = middle + 1;
      else high = middle;
    }
    timers.splice(low, 0, timer);
  }

  function start(callback, ms, args, repeats) {
    if (typeof callback !== "function") throw new TypeError("A timer needs a function");
    if (timers.length >= limits.timers) throw new RangeError(`At most ${limits.timers} timers may wait`);
    const delay = Math.min(Math.max(Math.ceil(ms) || 0, repeats ? 1 : 0), 2 ** 31 - 1);
    const timer = { id: ++lastId, delay, callback, args, repeats, holds: true, cleared: false };
    schedule(timer);
    return new Timeout(timer);
  }

  function clear(handle) {
    const id = Number(handle);
    if (firing?.id === id) firing.cleared = true;
    const position = timers.findIndex((timer) => timer.id === id);
    if (position >= 0) timers.splice(position, 1);
  }

  function fireTimer() {
    const timer = (firing = timers.pop());
    timer.callback.apply(new Timeout(timer), timer.args);
    if (timer.repeats && !timer.cleared && !timers.includes(timer)) schedule(timer);
  }

  Object.assign(globalThis, {
    setTimeout: (callback, ms, ...args) => start(callback, ms, args, false),
    setInterval: (callback, ms, ...args) => start(callback, ms, args, true),
    setImmediate: (callback, ...args) => start(callback, 0, args, false),
    clearTimeout: clear,
    clearInterval: clear,
    clearImmediate: clear,
  });

  const nextDue = () => (timers.length ? timers[timers.length - 1].due : null);
  return { fireTimer, heldByTimer: () => timers.some((timer) => timer.holds), nextDue };
}
