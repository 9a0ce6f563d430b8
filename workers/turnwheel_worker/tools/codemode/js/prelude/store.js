// The session's store: a copy for this cell, and a note of what it changed.
({ byteLength, limits, parseExactly, state, storedJson, stringify }) => {
  const stored = { __proto__: null };
  const changed = { __proto__: null };
  let storedBytes = 0;

  const footprint = (key, text) => (text === undefined ? 0 : byteLength(key + text));

  function checkedKey(key) {
    if (typeof key !== "string" || !key.isWellFormed()) throw new TypeError("A store key must be a string");
    return key;
  }

  globalThis.store = (key, value) => {
    const text = value === undefined ? undefined : storedJson(value);
    const bytes = storedBytes + footprint(checkedKey(key), text) - footprint(key, stored[key]);
    if (bytes > limits.storeBytes) {
      throw new RangeError(`The store holds ${limits.storeBytes} bytes; store(key, undefined) makes room`);
    }
    if (text === stored[key]) return;
    changed[key] = true;
    state.writes++;
    stored[key] = text;
    storedBytes = bytes;
  };

  globalThis.load = (key) => {
    const text = stored[checkedKey(key)];
    return text === undefined ? undefined : parseExactly(text);
  };

  function openStore(entries) {
    for (const [key, text] of entries) {
      stored[key] = text;
      storedBytes += footprint(key, text);
    }
  }

  // A deletion has an empty value.
  function reportWrites() {
    for (const key in changed) state.records += `\n${stringify(key)}\n${stored[key] ?? ""}`;
  }

  return { openStore, reportWrites };
}
