// Runs the cell's code, and talks to the host. `exchange` takes a message or, given none, makes a report.
// A cell that tampers with built-ins can break all of this, and so itself; the host checks every report.
(kit) => {
  const { log, margin, readableJson, show, state, toJson } = kit;
  const { Error } = globalThis;
  const evaluate = eval;
  const SHOWN_REJECTIONS = 5;

  let returned; // { value, json }, once the code has returned
  let thrown; // the first uncaught exception, as text
  let endedEarly = false; // whether anything ran after the code had returned
  const unhandled = new Map(); // rejected promises that have no handler yet, with their reasons

  function describe(error, note = "") {
    try {
      return error instanceof Error ? `${show(error)}${note}\0${error.stack}` : `Uncaught ${show(error)}${note}\0`;
    } catch {
      return "Uncaught value that cannot be shown\0";
    }
  }

  const fail = (error) => void (thrown ??= describe(error));

  // The host offers readings of the code, best first. The last is as written, and gives the syntax error.
  function compile(readings) {
    for (let i = 0; ; i++) {
      try {
        // The code starts on the first line, so that line numbers are the model's own.
        return evaluate(`(async function (__divisor, __typeName) {${readings[i]}\n})`);
      } catch (error) {
        if (i === readings.length - 1) throw error;
      }
    }
  }

  async function run(readings) {
    try {
      const value = await compile(readings)(kit.divisor, kit.typeName);
      returned = { value, json: readableJson(value) ?? "" };
    } catch (error) {
      fail(error);
    }
  }

  // QuickJS drops what a microtask throws.
  const enqueue = queueMicrotask;
  globalThis.queueMicrotask = (callback) => {
    if (typeof callback !== "function") throw new TypeError("queueMicrotask needs a function");
    enqueue(() => attempt(callback));
  };

  function attempt(action) {
    try {
      action();
    } catch (error) {
      fail(error);
    }
  }

  function noteLooseEnds() {
    const reasons = [...unhandled.values()];
    if (reasons.length && !thrown) {
      thrown = describe(reasons.shift(), "\n(An unhandled rejection: nothing awaited or caught it.)");
    }
    for (const reason of reasons.slice(0, SHOWN_REJECTIONS)) log(`[Unhandled rejection: ${show(reason)}]`);
    if (reasons.length > SHOWN_REJECTIONS) log(`[And ${reasons.length - SHOWN_REJECTIONS} more.]`);
    if (!returned?.json) return;
    if (thrown) log(`[The code had returned ${returned.json}]`);
    else if (endedEarly && typeof returned.value === "object" && show(returned.value) !== returned.json) {
      log("[The result was returned before work that changed it had finished. Await that work first.]");
    }
  }

  const handlers = {
    begin({ readings, numbers, seed, names, decimalNames, tools, entries }) {
      kit.pinTimeAndChance(seed);
      kit.openStore(entries);
      for (const [key, text] of numbers) kit.readNumber(key, text);
      globalThis.tools = kit.toolbox(names, decimalNames);
      if (tools) globalThis.ALL_TOOLS = tools;
      run(readings);
    },
    resolve: kit.resolveCall,
    reject: kit.rejectCall,
    timer: () => attempt(kit.fireTimer),
    // The last report holds the ending, and then the writes. `failure` is one that the host has found.
    close(failure) {
      margin.text = "";
      if (failure) thrown ??= `${failure}\0`;
      if (thrown || unhandled.size || endedEarly) noteLooseEnds();
      if (thrown) state.records = `\n"threw"\n${toJson(thrown)}`;
      else state.records = returned ? `\n"returned"\n${returned.json}` : `\n"stuck"\n""`;
      kit.reportWrites();
    },
  };

  let round = 0;

  function exchange(message) {
    if (message) {
      if (message.round !== round) state.groupBytes = 0;
      ({ now: state.now, round } = message);
      if (returned && message.kind !== "close") endedEarly = true;
      return handlers[message.kind](message.body);
    }
    // As in Node, an uncaught exception stops the timers, and a return does not.
    const due = thrown || (returned && !kit.heldByTimer()) ? null : kit.nextDue();
    const effects = returned ? ` ${kit.charsLogged() + state.writes + unhandled.size + (thrown ? 1 : 0)}` : "";
    const report = `${due}${effects}${state.records}`;
    state.records = "";
    return report;
  }

  const trackRejection = (promise, reason, handled) =>
    void (handled ? unhandled.delete(promise) : unhandled.set(promise, reason));

  return { exchange, trackRejection };
}
